// A key acts on the element that names it in data-key: a link is followed, and a field gets the focus.
document.addEventListener("keydown", (event) => {
  const field = event.target;
  if (event.key === "Enter" && field.matches("select")) {
    event.preventDefault();
    return field.form.requestSubmit();
  }
  if (event.key === "Escape") return field.blur();
  if (event.ctrlKey || event.metaKey || event.altKey || field.matches("input, textarea, select")) return;
  const target = [...document.querySelectorAll("[data-key]")].find((element) => element.dataset.key === event.key);
  if (!target) return;
  event.preventDefault();
  target.matches("a") ? target.click() : target.focus();
});
