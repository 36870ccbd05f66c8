// Puts the page together.

const sections = [
  scoresSection,
  prevalenceSection,
  trajectorySection,
  cascadeSection,
  compareSection,
  errorsSection,
  promptSection,
  methodsSection,
]
  .map((make) => make())
  .filter(Boolean);
const links = sections.map((part) => el("a", { href: `#${part.id}` }, part.firstChild.textContent));

document.title = `${page.task} ${shown.name}: promptopt report`;
document.body.append(
  el("nav", el("div", el("b", "promptopt report"), links)),
  el("main", headline(), sections),
);

// Paper cannot unfold anything.
addEventListener("beforeprint", () => {
  for (const box of document.querySelectorAll("section details:not(.row *)")) {
    box.open = true;
    box.dispatchEvent(new Event("toggle"));
  }
});
