const byLine = new Map();
for (const element of document.querySelectorAll("[data-line]")) {
  if (!byLine.has(element.dataset.line)) byLine.set(element.dataset.line, []);
  byLine.get(element.dataset.line).push(element);
}

const linkedTo = target => byLine.get(target.closest("[data-line]")?.dataset.line) ?? [];

let lit = [];
document.addEventListener("mouseover", event => {
  lit.forEach(element => element.classList.remove("linked"));
  lit = linkedTo(event.target);
  lit.forEach(element => element.classList.add("linked"));
});

document.addEventListener("click", event => {
  const clicked = event.target.closest("p")?.parentElement;
  for (const column of document.querySelectorAll("section")) {
    const first = linkedTo(event.target).find(element => element.parentElement === column);
    if (first && column !== clicked) column.scrollTop += first.getBoundingClientRect().top - event.clientY;
  }
});
