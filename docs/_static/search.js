// Ranks and lists the passages of _ext/passages.py, in place of Sphinx's search by whole pages.
// The score is BM25 over weighted fields, so a query need not have only words that the site has.
(() => {
  const FIELD_WEIGHTS = {
    heading: 6,
    aliases: 6,
    parameters: 4,
    place: 1.5,
    summary: 1.5,
    text: 1,
    code: 0.4,
  };
  const KIND_WEIGHTS = { page: 1.2, section: 1, entry: 1, row: 0.6 };
  const ERRORS_PAGE = "reference/errors";
  // These mention everything, so they must match better to come first.
  const PAGE_WEIGHTS = {
    "reference/changelog": 0.7,
    "reference/contributing": 0.8,
    [ERRORS_PAGE]: 0.7,
  };
  const ASIDES = /^(Exercises|Where to go( next)?)$/; // and so do these sections
  const ASIDE_WEIGHT = 0.6;
  const MEMBER_WEIGHT = 0.85; // also for a name that begins with an underscore
  const LONGEST_ROW_HEADING = 6; // words; a longer first cell is a sentence
  const PHRASE_BONUS = 0.6;
  const SATURATION = 2;
  const LENGTH_EFFECT = 0.5;
  const NEAR_WORD_WEIGHT = 0.7;
  const WHOLE_NAME_WEIGHT = 3; // `keep_ties` says more than its two words
  const NAME_RANKS = { entry: 4, method: 3, row: 2, rowWithOtherModule: 1 };
  const LOOKS_PASTED = /(Error|Warning): |\W'/;
  const FEWEST_SHARED_PHRASES = 2; // between a pasted error and a message of the site
  const EXPLAINED_ERROR_WEIGHT = 5; // other pages show errors too, but only in passing
  const MAX_RESULTS = 30;
  const RESULTS_PER_PAGE = 3;
  const MOST_MARKED_WORDS = 12;
  const SNIPPET_LENGTH = 220;
  // Words of a question that say little about its subject.
  const FILLERS = "all can check every get just make need pytree see tree use want way whether";
  const FILLER_WEIGHT = 0.35;
  // What readers call a page, besides its title.
  const PAGE_ALIASES = {
    playground: "try online, repl, sandbox, demo",
    "guides/recipes": "cheat sheet, cookbook, examples, snippets",
    "guides/testing": "unit test, pytest",
    "guides/distributed": "data parallel, multi node, cluster",
    "explanation/gotchas": "faq, pitfalls, caveats, sharp edges",
    "reference/errors": "troubleshooting, faq, debugging",
    "reference/formats": "supported versions, requirements, compatibility",
    "reference/changelog": "release notes, what's new, breaking changes, version history",
    "reference/contributing": "development, run the tests, build the docs",
  };
  // Words that readers use for one another.
  const SYNONYMS = [
    "benchmark performance speed fast faster slow timing overhead",
    "migration migrate port switch coming",
    "tutorial lesson introduction beginner learn",
    "limit maximum max largest",
    "depth deep nesting recursion",
    "two several multiple",
    "sum total reduce",
    "concatenate concat cat join",
    "damaged corrupt corrupted truncated",
    "lora adapter peft",
    "equal equality same compare diff difference",
    "allclose close",
    "gpu cuda device",
    "save write store serialize dump persist",
    "load restore read deserialize resume",
    "print pprint pretty display show",
    "diagram draw visualize picture",
    "command cli terminal shell",
    "parameter param weight",
    "cast convert",
    "fp16 float16 bf16 bfloat16 half",
    "error exception fail",
    "collate stack",
    "filter select exclude",
    "tie tied shared",
    "freeze frozen",
    "distributed fsdp ddp",
    "custom own",
    "install pip setup started",
    "inspect inside contents look view",
    "changelog upgrade release incompatible",
    "security secure untrusted malicious",
    "safe safety",
    "mismatch differ",
    "count number num size",
    "unflatten rebuild reconstruct",
    "hugging huggingface transformers hf",
    "torch pytorch",
  ];

  const DOTTED_NAME = /[\p{L}\p{N}_]+(\.[\p{L}_][\p{L}\p{N}_]*)*/gu;
  const stemmer = new Stemmer();
  const stems = new Map(Object.entries({ leaves: "leaf", children: "child" }));
  function stem(word) {
    if (!stems.has(word)) stems.set(word, stemmer.stemWord(word));
    return stems.get(word);
  }

  // `jax.tree_map` gives itself, `jax`, `tree_map`, `tree` and `map`.
  function terms(text) {
    const found = [];
    for (const [name] of text.toLowerCase().replace(/['’]s\b/g, "").matchAll(DOTTED_NAME)) {
      const compounds = [name, ...name.split(".")].filter((part) => /[._]/.test(part));
      const words = name.split(/[._]/).filter((word) => /\D/.test(word) && !stopwords.has(word));
      found.push(...new Set(compounds), ...words.map(stem));
    }
    return found;
  }

  const fillers = terms(FILLERS);
  const synonyms = SYNONYMS.map(terms);

  function isSentence({ kind, names, heading }) {
    return kind == "row" && !names.length && heading.split(" ").length > LONGEST_ROW_HEADING;
  }

  function summary(passage) {
    if (passage.kind == "entry") return passage.text[0] ?? "";
    return isSentence(passage) ? passage.heading : "";
  }

  function fields(passage) {
    return {
      heading: isSentence(passage) ? [] : headingTerms(passage),
      aliases: passage.kind == "page" ? terms(PAGE_ALIASES[passage.page] ?? "") : [],
      parameters: passage.parameters,
      place: terms(passage.under.join(" ")),
      summary: terms(summary(passage)),
      text: terms(passage.text.join(" ")),
      code: terms(passage.code.join(" ")),
    };
  }

  // For each term, how much of it each passage has.
  function invert(passages) {
    for (const passage of passages) passage.fields = fields(passage);
    const postings = new Map();
    for (const [name, weight] of Object.entries(FIELD_WEIGHTS)) {
      const lengths = passages.map((passage) => passage.fields[name].length).filter(Boolean);
      const usualLength = lengths.reduce((sum, length) => sum + length, 0) / lengths.length;
      for (const passage of passages) {
        const words = passage.fields[name];
        const dilution = 1 - LENGTH_EFFECT + (LENGTH_EFFECT * words.length) / usualLength;
        for (const term of words) {
          if (!postings.has(term)) postings.set(term, new Map());
          const amounts = postings.get(term);
          amounts.set(passage, (amounts.get(passage) ?? 0) + weight / dilution);
        }
      }
    }
    return postings;
  }

  function headingTerms({ kind, heading, names, page }) {
    if (kind == "entry") return terms(names[0]);
    if (kind != "page") return terms(heading);
    // The address often has the usual word for a page, where its title has plainer ones.
    const file = page.replace(/^(?!tutorials).*\//, "");
    return [...new Set(terms(`${heading} ${file}`))];
  }

  // Whether one letter was added, dropped or changed, or two were swapped.
  function isTypo(a, b) {
    let same = 0;
    while (same < a.length && a[same] == b[same]) same++;
    const [x, y] = [a.slice(same), b.slice(same)];
    const swapped = x[1] + x[0] + x.slice(2);
    return x.slice(1) == y.slice(1) || x.slice(1) == y || x == y.slice(1) || swapped == y;
  }

  // What else a term may stand for. One that the site lacks may be unfinished or misspelt.
  function nearTerms(term, postings) {
    const related = synonyms.filter((group) => group.includes(term)).flat();
    if (related.length || postings.has(term) || term.length < 4) return related;
    const isNear = (other) => other.startsWith(term) || (term.length > 4 && isTypo(term, other));
    return [...postings.keys()].filter(isNear);
  }

  function termWeight(term, postings) {
    if (fillers.includes(term)) return FILLER_WEIGHT;
    return /[._]/.test(term) && postings.has(term) ? WHOLE_NAME_WEIGHT : 1;
  }

  // Each passage's score for one term of the query.
  function termScores(term, postings, count) {
    const rarity = (term) => Math.log(1 + count / postings.get(term).size);
    const scores = new Map();
    for (const other of [term, ...nearTerms(term, postings)]) {
      if (!postings.has(other)) continue;
      // A rare synonym must not count for more than the word that was asked for.
      const worth = Math.min(rarity(other), postings.has(term) ? rarity(term) : Infinity);
      const weight = other == term ? worth : NEAR_WORD_WEIGHT * worth;
      for (const [passage, amount] of postings.get(other)) {
        const score = (weight * amount) / (amount + SATURATION);
        scores.set(passage, Math.max(score, scores.get(passage) ?? 0));
      }
    }
    return scores;
  }

  // A query that is just a name wants the places that define it, whatever the other scores.
  // A plain word such as "flatten" counts as a name only if it has an entry.
  // A parameter such as `is_leaf` is defined in many places, so its scores decide.
  function nameRank({ kind, names }, name, isParameter) {
    if (kind == "entry" && names[0] == name) return NAME_RANKS.entry;
    if (isParameter || !/^[\w.]*[._][\w.]*$/.test(name)) return 0;
    if (kind == "entry") {
      return names[0].endsWith(`.${name.replace(/^spec\./, "")}`) ? NAME_RANKS.method : 0;
    }
    if (names.includes(name)) return NAME_RANKS.row;
    const isSuffix = names.some((own) => name.endsWith(`.${own}`) || own.endsWith(`.${name}`));
    return isSuffix ? NAME_RANKS.rowWithOtherModule : 0;
  }

  // A passage gains if the query has its whole heading, or has words side by side as it does.
  function wordingBonus(passage, asked) {
    const share = (items, test) => items.filter(test).length / (items.length || 1);
    const pairs = asked.slice(1).map((term, n) => ` ${asked[n]} ${term} `);
    const inOrder = (words) => {
      const line = ` ${words.join(" ")} `;
      return share(pairs, (pair) => line.includes(pair));
    };
    const { heading, text } = passage.fields;
    const telling = heading.filter((term) => !/[._]/.test(term) && !fillers.includes(term));
    const covered = share(telling.length ? telling : heading, (term) => asked.includes(term));
    return 1 + 0.3 * covered ** 2 + 0.3 * inOrder(heading) + 0.25 * inOrder(text);
  }

  // It gains again if it has several words just as they were typed. So "in place" needs its "in".
  function phraseBonus({ heading, text, code }, query) {
    const phrase = query.toLowerCase().trim().replace(/\s+/g, " ");
    if (!phrase.includes(" ")) return 1;
    const count = [heading, ...text, ...code].join("\n").toLowerCase().split(phrase).length - 1;
    return 1 + (PHRASE_BONUS * count) / (count + 1);
  }

  function importance({ kind, page, heading, names }) {
    const aside = ASIDES.test(heading) ? ASIDE_WEIGHT : 1;
    const member = kind == "entry" && /^_|\./.test(names[0]) ? MEMBER_WEIGHT : 1;
    return KIND_WEIGHTS[kind] * (PAGE_WEIGHTS[page] ?? 1) * aside * member;
  }

  // Each run of three words in a message, without the quoted names and the numbers.
  function phrases(message) {
    const fixed = message.replace(/(?<!\w)'[^'\s]*'|\w*\d\w*/g, " ").toLowerCase();
    const words = fixed.match(/[a-z_]+/g) ?? [];
    return new Set(words.slice(2).map((word, n) => `${words[n]} ${words[n + 1]} ${word}`));
  }

  // A pasted error comes with the reader's names and traceback, which would drown its words. So
  // this asks how much of a message that the site shows is in the query, and ignores the rest.
  function errorMatch({ errors, page }, pasted) {
    const matches = errors.map(phrases).map((own) => {
      const shared = [...own].filter((phrase) => pasted.has(phrase)).length;
      return shared < FEWEST_SHARED_PHRASES ? 0 : shared * Math.sqrt(shared / own.size);
    });
    return Math.max(0, ...matches) * (page == ERRORS_PAGE ? EXPLAINED_ERROR_WEIGHT : 1);
  }

  // The rows for one name stay in their table's order, which has the plainest use first.
  function bestFirst(a, b) {
    if (a.error != b.error) return b.error - a.error;
    if (a.nameRank != b.nameRank) return b.nameRank - a.nameRank;
    return a.nameRank == NAME_RANKS.row ? 0 : b.score - a.score;
  }

  const total = (items, value) => items.reduce((sum, item) => sum + value(item), 0);

  let postings;
  function rank(query) {
    const passages = Search._index;
    postings ??= invert(passages);
    const asked = terms(query);
    const wanted = [...new Set(asked)].map((term) => ({
      weight: termWeight(term, postings),
      scores: termScores(term, postings, passages.length),
    }));
    const name = query.trim().replace(/^pytree\.|\(\)$/g, "");
    const isParameter = passages.some(({ parameters }) => parameters.includes(name));
    const pasted = phrases(LOOKS_PASTED.test(query) ? query : "");
    const results = [];
    for (const passage of passages) {
      const matched = wanted.filter(({ scores }) => scores.has(passage));
      if (!matched.length) continue;
      const coverage = total(matched, (term) => term.weight) / total(wanted, (term) => term.weight);
      const sum = total(matched, (term) => term.weight * term.scores.get(passage));
      const bonus = wordingBonus(passage, asked) * phraseBonus(passage, query);
      const score = sum * Math.sqrt(coverage) * importance(passage) * bonus;
      const error = errorMatch(passage, pasted);
      const asName = nameRank(passage, name, isParameter);
      results.push({ passage, score, coverage, error, nameRank: asName });
    }
    results.sort(bestFirst);
    const shown = [];
    for (const result of results) {
      const isKnown = result.nameRank || result.error;
      const isWeak = !isKnown && result.coverage < 0.5 * results[0].coverage;
      const fromPage = shown.filter(({ passage }) => passage.page == result.passage.page);
      if (!isWeak && fromPage.length < RESULTS_PER_PAGE) shown.push(result);
    }
    return shown.slice(0, MAX_RESULTS);
  }

  function shortened(text, length) {
    return text.length <= length ? text : text.slice(0, length).replace(/\s+\S*$/, "") + " …";
  }

  function title({ kind, heading, under }) {
    return kind == "entry" ? heading : [...under, shortened(heading, 70)].join(" > ");
  }

  // The text from the first sentence that has most words of the query. An entry shows its summary.
  function snippet(passage, query) {
    if (passage.kind == "entry") return summary(passage);
    const asked = new Set(terms(query));
    const sentences = passage.text.flatMap((text) => text.split(/(?<=\.) (?=[A-Z])/));
    const hits = sentences.map((text) => new Set(terms(text).filter((t) => asked.has(t))).size);
    const start = hits.indexOf(Math.max(...hits));
    return shortened(sentences.slice(start).join(" "), SNIPPET_LENGTH);
  }

  // As Sphinx has them: worst first, each [page, title, anchor, description, score].
  Search._performSearch = (query) =>
    rank(query)
      .map(({ passage, score }) => {
        const anchor = passage.anchor && `#${passage.anchor}`;
        return [passage.page, title(passage), anchor, snippet(passage, query), score];
      })
      .reverse();

  Search.query = (query) => {
    const typed = query.toLowerCase().match(DOTTED_NAME) ?? [];
    const telling = typed.filter((word) => word.length > 2 && !stopwords.has(word));
    const words = telling.length > MOST_MARKED_WORDS ? [] : telling; // not all of a traceback
    localStorage.setItem("sphinx_highlight_terms", words.join(" ")); // for the next page to mark
    const results = Search._performSearch(query).reverse();
    for (const [page, title, anchor, text] of results) {
      const link = document.createElement("a");
      link.href = `${page}.html${anchor}`;
      link.textContent = title;
      const context = document.createElement("p");
      context.className = "context";
      context.textContent = text;
      for (const word of words) _highlightText(context, word, "highlighted");
      Search.output.appendChild(document.createElement("li")).append(link, context);
    }
    _finishSearch(results.length);
    if (results.length) Search.status.textContent = "The best matches come first.";
  };
})();
