// A job's private key is kept in this browser as soon as its card shows it. The tab's events read it from there.
new MutationObserver(() => {
  const { job, key } = element.querySelector("[data-key]")?.dataset ?? {};
  if (!key) return;
  const others = (localStorage.getItem("fairwhy-jobs") ?? "").split(" ").filter((kept) => kept && kept !== `${job}:${key}`);
  localStorage.setItem("fairwhy-jobs", [`${job}:${key}`, ...others].slice(0, 200).join(" "));
}).observe(element, { childList: true, subtree: true, attributes: true });
