// The board's state is the page's address. Links and filters change it, and the server draws what it says.
const draw = () => trigger("click", { address: location.search });
const fields = () => document.querySelectorAll("#filters [name]");

function go(address, how) {
  const theme = new URLSearchParams(location.search).get("__theme");
  if (theme) address.set("__theme", theme);
  history[how](null, "", `?${address}`);
  draw();
}

document.addEventListener("click", (event) => {
  if (!event.target.closest("#answer, #board") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const view = event.target.closest("a[data-view]");
  if (view) {
    event.preventDefault();
    go(new URLSearchParams(view.search), "pushState");
    if (view.dataset.view === "page") document.querySelector("#filters").scrollIntoView();
  } else if (!event.target.closest("a") && !getSelection().toString()) {
    event.target.closest("tr[data-run]")?.querySelector("th a").click();
  }
});

document.addEventListener("input", ({ target }) => {
  if (!target.closest("#filters")) return;
  const address = new URLSearchParams(location.search);
  for (const other of ["page", "run", "job", "key", "base", "debiased"]) address.delete(other);
  if (target.value) address.set(target.name, target.value);
  else address.delete(target.name);
  go(address, "replaceState");
});

addEventListener("popstate", () => {
  const address = new URLSearchParams(location.search);
  for (const field of fields()) field.value = address.get(field.name) ?? "";
  draw();
});

// On a phone each row of choices scrolls sideways, and the chosen one must not lie out of sight.
new MutationObserver(() => {
  for (const chosen of element.querySelectorAll("nav [aria-current]")) {
    const [row, own] = [chosen.parentElement, chosen.getBoundingClientRect()];
    const overhang = own.right + 30 - row.getBoundingClientRect().right;
    if (overhang > 0) row.scrollLeft += overhang;
  }
}).observe(element, { childList: true, subtree: true });
