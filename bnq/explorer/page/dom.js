// Elements are built from text nodes alone, so that a name is never markup.

export const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(byId("graph").namespaceURI, tag), attributes, children);

export function button(text, action, attributes = {}) {
  const element = html("button", { type: "button", ...attributes }, text);
  element.addEventListener("click", action);
  return element;
}

/** Shows the content, or hides the element if there is none. */
export function show(element, ...content) {
  element.hidden = !content.some(Boolean);
  element.replaceChildren(...content.filter(Boolean));
}

export function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (form.text.value.trim()) action(form.text.value.trim(), form);
  });
}

export async function copy(text, source) {
  await navigator.clipboard.writeText(text);
  source.classList.add("done");
  setTimeout(() => source.classList.remove("done"), 1200);
}
