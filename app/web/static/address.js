// The address always names the comparison on show, so that a reload or a shared link restores it.
new MutationObserver(() => {
  const link = element.querySelector("a[data-address]");
  if (!link || !element.offsetParent) return;
  const address = new URLSearchParams(link.search);
  const theme = new URLSearchParams(location.search).get("__theme");
  if (theme) address.set("__theme", theme);
  history.replaceState(history.state, "", `?${address}`);
}).observe(element, { childList: true, subtree: true, attributeFilter: ["href"] });
