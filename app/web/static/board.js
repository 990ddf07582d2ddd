// The board's state is the page's address. Links, menus and filters change it, and the server draws what it says.
const draw = () => trigger("click", { address: location.search });

function go(search, how) {
  const [address, theme] = [new URLSearchParams(search), new URLSearchParams(location.search).get("__theme")];
  if (theme) address.set("__theme", theme);
  history[how](null, "", `?${address}`);
  draw();
}

document.addEventListener("click", (event) => {
  if (!event.target.closest("#answer, #board") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const view = event.target.closest("a[data-view]");
  if (view) {
    event.preventDefault();
    go(view.search, "pushState");
    if (view.dataset.view === "page") document.querySelector("#filters").scrollIntoView();
  } else if (!event.target.closest("a") && !getSelection().toString()) {
    event.target.closest("tr[data-run]")?.querySelector("th a").click();
  }
});

document.addEventListener("input", ({ target }) => {
  if (target.matches("#answer select[data-view]")) return go(target.value, "pushState");
  if (!target.closest("#filters")) return;
  const address = new URLSearchParams(location.search);
  address.delete("page");
  if (target.value) address.set(target.name, target.value);
  else address.delete(target.name);
  go(address, "replaceState");
});

// Gradio updates the HTML in place, and a menu that the visitor has touched then ignores which option is marked.
new MutationObserver(() => {
  for (const menu of element.querySelectorAll("select")) menu.value = menu.querySelector("option[selected]")?.value;
}).observe(element, { childList: true, subtree: true, attributes: true });

// tabs.js sends this when the address has become a board's by other means.
addEventListener("fairwhy-board", () => {
  const address = new URLSearchParams(location.search);
  for (const field of document.querySelectorAll("#filters [name]")) field.value = address.get(field.name) ?? "";
  draw();
});
