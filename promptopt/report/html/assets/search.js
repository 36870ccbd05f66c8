// Finds what a person types, whatever its case, width, accents and spacing.

/** The text in one spelling. `origins` holds, for each unit of it, the code point it came from. */
function searchable(text) {
  const [units, origins] = [[], []];
  Array.from(text).forEach((letter, at) => {
    const plain = letter.normalize("NFKD").toUpperCase().toLowerCase();
    for (const unit of plain.replace(/[\u0300-\u036f]/g, "").replace(/\s/g, " ").split("")) {
      if (unit === " " && units.at(-1) === " ") continue;
      units.push(unit);
      origins.push(at);
    }
  });
  return { text: units.join(""), origins };
}

const searchTerm = (typed) => searchable(typed).text.trim();

/** Where a search term stands in a text, as ranges of code points. */
function matches(original, term) {
  if (!term) return [];
  const [{ text, origins }, found] = [searchable(original), []];
  for (let at = text.indexOf(term); at >= 0; at = text.indexOf(term, at + term.length))
    found.push([origins[at], origins[at + term.length - 1] + 1]);
  return found;
}
