// Sphinx finds a page only if it has every word of the query. A pasted error has the reader's own
// names in it, and so finds nothing. This adds each section whose heading is mostly in the query,
// or has all of it.

if (typeof Search !== "undefined") {
  const stemmer = new Stemmer();
  const stems = (text) => {
    const words = splitQuery(text.toLowerCase()).filter((word) => !stopwords.has(word));
    return new Set(words.map((word) => stemmer.stemWord(word)));
  };

  const sections = (query) => {
    const { alltitles, docnames, filenames, titles } = Search._index;
    const asked = stems(query);
    return Object.entries(alltitles).flatMap(([heading, places]) => {
      const words = stems(heading);
      const shared = [...words].filter((word) => asked.has(word)).length;
      if (shared < 2 || (shared < asked.size && shared < 0.6 * words.size)) return [];
      // Above a page that has one of the words in a heading, and below a function of that name.
      const score = Scorer.title + shared / (words.size + 1);
      return places
        .filter(([, id]) => id)
        .map(([n, id]) => {
          const title = `${titles[n]} > ${heading}`;
          return [docnames[n], title, `#${id}`, null, score, filenames[n], SearchResultKind.title];
        });
    });
  };

  const search = Search._performSearch;
  Search._performSearch = (query, ...terms) => {
    const added = sections(query);
    const isNew = ([page, , anchor]) => !added.some(([p, , a]) => p === page && a === anchor);
    return [...search(query, ...terms).filter(isNew), ...added].sort(_orderResultsByScoreThenName);
  };
}
