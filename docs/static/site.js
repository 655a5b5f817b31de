// A click opens a picture at its full size.
addEventListener("DOMContentLoaded", () => {
  for (const image of document.querySelectorAll("article img:not(a > img)")) {
    const link = Object.assign(document.createElement("a"), { href: image.src });
    image.replaceWith(link);
    link.append(image);
  }
});

// A page that was reached by a search opens at its best hit: the first block with the most terms.
// Sphinx marks the hits soon after the page has loaded, unless the search went to a heading.
const searched = localStorage.getItem("sphinx_highlight_terms")?.split(/\s+/).filter(Boolean);
addEventListener("load", () => {
  if (!searched || location.hash) return;
  setTimeout(() => {
    const hits = [...document.querySelectorAll("article .highlighted")];
    const count = (hit) => {
      const text = (hit.closest("p, tr, pre, dt, h1, h2, h3") ?? hit).textContent.toLowerCase();
      return searched.filter((term) => text.includes(term)).length + text.includes(searched.join(" "));
    };
    const best = hits.reduce((a, b) => (count(b) > count(a) ? b : a), hits[0]);
    best?.scrollIntoView({ block: "center", behavior: "instant" });
  }, 100);
});

// On a page of equations, each name links to the row that defines it.
addEventListener("DOMContentLoaded", () => {
  if (!/\/equations-\w+\.html$/.test(location.pathname)) return;
  document.querySelector("article").classList.add("equations");
  const rows = new Map();
  for (const row of document.querySelectorAll("article tbody tr")) {
    const heading = row.closest("table").querySelector("th").textContent.trim();
    const text = row.querySelector("code")?.textContent ?? "";
    const word = (text.match(/^d\((\w+)\)/) ?? text.match(/^(\w+)/))?.[1];
    const name = heading === "phase" ? `${word}_on` : word;
    const isEquation = row.closest("section").id === "equations"; // which says more than a listing
    if (word && heading !== "source" && (isEquation || !rows.has(name))) rows.set(name, row);
  }
  for (const [name, row] of rows) row.id = `name-${name}`;
  for (const code of document.querySelectorAll("article td code")) {
    const pieces = code.textContent.split(/(\w+)/).map((word) => {
      const row = rows.get(word) ?? rows.get(word.replace(/_(onset|duration)$/, "_on"));
      if (!row || row.contains(code)) return word;
      return Object.assign(document.createElement("a"), { href: `#${row.id}`, textContent: word });
    });
    code.replaceChildren(...pieces);
  }
});
