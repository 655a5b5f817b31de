// Sphinx's own scores, but a word in a long listing ranks below one in a page that explains it.
var Scorer = {
  score: ([page, , anchor, , score]) =>
    !anchor && /^(reference|changelog|equations-|bibliography|claims)/.test(page) ? score / 10 : score,
  objNameMatch: 11,
  objPartialMatch: 6,
  objPrio: { 0: 15, 1: 5, 2: -5 },
  objPrioDefault: 0,
  title: 15,
  partialTitle: 7,
  term: 5,
  partialTerm: 2,
};
