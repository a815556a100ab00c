// Keys and small comforts. Every page works without this file.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// j and k move through what has data-row. Any other key acts on the element that names it in data-key.
function move(step) {
  const rows = all("[data-row]");
  const now = rows.indexOf(document.activeElement);
  rows[now < 0 ? 0 : Math.min(Math.max(now + step, 0), rows.length - 1)]?.focus();
}

function choose(select, option) {
  option.selected = true;
  select.dispatchEvent(new Event("input", { bubbles: true }));
}

function act(target) {
  if (target.matches("[data-toggle]")) choose(target, target.options[target.selectedIndex === 1 ? 0 : 1] ?? target.options[0]);
  else if (target.matches("option")) choose(target.parentElement, target);
  else if (target.matches("a, button")) target.click();
  else target.focus();
}

document.addEventListener("keydown", (event) => {
  const { key, target: field } = event;
  if (event.isComposing || event.altKey) return; // Enter and digits pick a word while Chinese is typed
  if (key === "Escape") return field.blur();
  const submits = key === "Enter" && (event.ctrlKey || event.metaKey ? field.form : field.matches("select"));
  if (submits) {
    event.preventDefault();
    return event.repeat || field.form.querySelector("button").click();
  }
  const isTyping = field.matches("textarea, input:not([type=checkbox], [type=radio])");
  if (event.ctrlKey || event.metaKey || isTyping || (key === "Enter" && field.matches("a, button, summary, input"))) return;
  const label = all("option", field).find((option) => field.matches("select") && option.dataset.digit === key);
  const target = all("[data-key]").find((element) => element.dataset.key === key);
  if (label) choose(field, label);
  else if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  else if (target && !event.repeat) act(target);
  else return;
  event.preventDefault();
});

// The audit: a change's mark in the reply follows its field, and the button says what saving means.
const marksOf = (select) => all(`[data-change="${CSS.escape(select.closest("[data-change]").dataset.change)}"]`);

function showJudgement(form) {
  for (const select of all("[data-change] select", form)) {
    for (const mark of marksOf(select)) {
      mark.dataset.kind = select.value;
      mark.classList.toggle("chosen", select === document.activeElement);
      for (const tag of all(".tag", mark)) tag.textContent = select.selectedOptions[0].dataset.tag;
    }
  }
  const { reward } = form.elements;
  const isRewarded = reward.value !== "" && Number(reward.value).toFixed(2) !== reward.placeholder;
  const isCorrected = isRewarded || all("[data-proposed]", form).some((field) => field.value !== field.dataset.proposed);
  const verdict = form.querySelector("[data-agreed]");
  verdict.textContent = isCorrected ? verdict.dataset.corrected : verdict.dataset.agreed;
}

const contents = (form) => String(new URLSearchParams(new FormData(form)));

// The server says what a form would teach, by the code that a run uses. Until it has, the old text is dimmed.
for (const form of all("[data-preview]")) {
  const taught = document.querySelector("#taught");
  let timer;
  async function refresh() {
    const body = contents(form);
    const response = await fetch(form.dataset.preview, { method: "POST", body }).catch(() => null);
    const page = response?.ok && (await response.text());
    if (!page || body !== contents(form)) return;
    taught.innerHTML = page;
    taught.ariaBusy = "false";
  }
  form.addEventListener("input", ({ target }) => {
    taught.ariaBusy = "true";
    clearTimeout(timer);
    timer = setTimeout(refresh, target.matches("select, [type=radio]") ? 0 : 400);
  });
}

for (const form of all("#judgement")) {
  for (const type of ["input", "focusin", "focusout"]) form.addEventListener(type, () => showJudgement(form));
  showJudgement(form);
}

// Leaving a form that has unsaved work asks first, and a form is sent once.
let sent = null;
const guarded = all("[data-guard]").map((form) => [form, form.dataset.guard === "dirty" ? null : contents(form)]);
document.addEventListener("submit", (event) => {
  if (sent === event.target && sent.method === "post") event.preventDefault();
  sent = event.target;
  setTimeout(() => (sent = null), 5000);
});

// After Back, what was typed returns along with the revision that it was typed over, so that the server sees a conflict.
// The browser would restore the text alone, over a colleague's newer revision, which is why the forms turn that off.
const isBack = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
for (const [form] of guarded) {
  const key = form.getAttribute("action");
  if (isBack && sessionStorage[key]) restore(form, new URLSearchParams(sessionStorage[key]));
  else sessionStorage.removeItem(key);
  form.addEventListener("input", () => sessionStorage.setItem(key, contents(form)));
  form.addEventListener("submit", () => sessionStorage.removeItem(key));
}

function restore(form, fields) {
  for (const field of all("[name]:not(button)", form)) {
    if (field.matches("[type=checkbox], [type=radio]")) field.checked = fields.getAll(field.name).includes(field.value);
    else if (fields.getAll(field.name).length === 1) field.value = fields.get(field.name);
  }
  form.closest("details")?.setAttribute("open", "");
  form.dispatchEvent(new Event("input"));
}

addEventListener("beforeunload", (event) => {
  if (guarded.some(([form, before]) => form !== sent && contents(form) !== before)) event.preventDefault();
});
addEventListener("pageshow", () => {
  sent = null;
  document.querySelector(":target [data-row]")?.focus();
});

for (const link of all("[data-back]")) link.onclick = () => history.length < 2 || (history.back(), false);
if (matchMedia("(min-width: 52em)").matches) for (const part of all("[data-wide-open]")) part.open = true;
