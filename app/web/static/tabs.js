// Every tab has an address. Choosing a tab brings back the address that it had last.
const TAB_OF_PARAMETER = { run: "model", job: "submit", after: "compare", debiased: "compare" }; // as in links.py
const BOARD_KEY = "fairwhy-board"; // the board's address outlives the page, since a model's page is loaded anew

function tabOf(search) {
  const address = new URLSearchParams(search);
  const name = Object.keys(TAB_OF_PARAMETER).find((parameter) => address.has(parameter));
  return name ? TAB_OF_PARAMETER[name] : (address.get("tab") ?? "board");
}

function withTheme(search) {
  const [address, theme] = [new URLSearchParams(search), new URLSearchParams(location.search).get("__theme")];
  if (theme) address.set("__theme", theme);
  return address.size ? `?${address}` : location.pathname;
}

const lastAddresses = {};
let shownTab = tabOf(location.search);
// Gradio shows its first tab before the server has chosen the linked one. That is no choice of the visitor's.
let isOpening = true;
for (const type of ["pointerdown", "keydown", "click"]) addEventListener(type, () => (isOpening = false), true);

function remember() {
  if (tabOf(location.search) === "board") sessionStorage.setItem(BOARD_KEY, location.search);
  else lastAddresses[tabOf(location.search)] = location.search;
}

// While a linked page loads, Gradio reports its first tab as chosen. That must not replace the link's address.
let visitorHasActed = false;
for (const action of ["click", "keydown"]) addEventListener(action, () => (visitorHasActed = true), true);

// page.py calls this whenever a tab has been chosen.
window.fairwhyTabChosen = (tab) => {
  if (!visitorHasActed) return;
  if (isOpening) return;
  shownTab = tab;
  if (tab === tabOf(location.search)) return;
  remember();
  const search = tab === "board" ? sessionStorage.getItem(BOARD_KEY) : (lastAddresses[tab] ?? `?tab=${tab}`);
  history.pushState(null, "", withTheme(search ?? ""));
  if (tab === "board") dispatchEvent(new Event("fairwhy-board"));
};

addEventListener("pagehide", remember);
addEventListener("popstate", () => {
  if (tabOf(location.search) !== shownTab) location.reload();
  else if (shownTab === "board") dispatchEvent(new Event("fairwhy-board"));
});

// A link to another page keeps the theme, and one back to the leaderboard keeps the view that the visitor left.
document.addEventListener("click", ({ target }) => {
  const link = target.closest?.('a[href^="?"]');
  if (!link) return;
  const left = link.matches("[data-back]") ? sessionStorage.getItem(BOARD_KEY) : null;
  link.setAttribute("href", withTheme(left ?? link.search) + link.hash);
}, true);
