// Every step's chart is already in the page; choosing a word shows its own.
element.addEventListener("click", (event) => {
  const chosen = event.target.closest("[data-step]")?.dataset.step;
  if (chosen === undefined) return;
  for (const word of element.querySelectorAll("[data-step]")) word.classList.toggle("chosen", word.dataset.step === chosen);
  for (const chart of element.querySelectorAll("[data-chart]")) chart.hidden = chart.dataset.chart !== chosen;
});
element.addEventListener("keydown", (event) => {
  if (event.key === "Enter") event.target.closest("[data-step]")?.click();
});
