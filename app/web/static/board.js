// Sorting and paging go to the server. A click anywhere else on a row follows the row's link.
element.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-sort], button[data-page]");
  const link = event.target.closest("tr[data-run]")?.querySelector("a");
  if (button) {
    trigger("click", { ...button.dataset });
  } else if (link && !event.target.closest("a") && !getSelection().toString()) {
    link.click();
  }
});
