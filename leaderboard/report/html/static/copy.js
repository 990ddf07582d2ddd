// A copy button takes the text beside it, or fetches it first. Over plain HTTP a browser allows only selecting it.
element.addEventListener("click", async (event) => {
  const button = event.target.closest("button[data-copy]");
  if (!button) return;
  const block = button.closest(".export");
  const [text, status] = [block.querySelector("pre"), block.querySelector("[role=status]")];
  try {
    if (button.dataset.copy) text.textContent = await (await fetch(button.dataset.copy)).text();
    await navigator.clipboard.writeText(text.textContent);
    status.textContent = "Copied.";
  } catch {
    text.hidden = false;
    getSelection().selectAllChildren(text);
    status.textContent = "Selected: copy it with your keyboard.";
  }
});
