// Text from the data and the models enters the page through textContent alone.
const items = JSON.parse(document.getElementById("answers").textContent);
const [search, list, count, more] = ["search", "list", "count", "more"].map((id) => document.getElementById(id));
const models = list.dataset.models.split("/");
const PAGE = 25;
let shown = PAGE;

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text ?? "", className }));
}

function labels(item) {
  return [item.benchmark, item.split, item.condition, item.subject, item.id].filter(Boolean).join(" · ");
}

function draw(item) {
  const article = add(list, "article");
  add(article, "p", labels(item), "quiet");
  add(add(article, "p"), "strong", item.question);
  add(article, "p", `Reference: ${item.answer}`);
  const replies = add(article, "div", "", "replies");
  for (const name of models.filter((name) => Object.hasOwn(item.models, name))) {
    const reply = item.models[name];
    const box = add(replies, "div");
    add(box, "p", [name, reply.score].filter(Boolean).join(" · "), "quiet");
    add(box, "p", reply.text);
    if (reply.transcript) {
      const details = add(box, "details");
      add(details, "summary", "Transcript", "quiet");
      add(details, "p", reply.transcript);
    }
  }
}

const texts = items.map((item) =>
  [labels(item), item.question, item.answer, ...Object.values(item.models).flatMap((reply) => [reply.text, reply.transcript])]
    .join(" ")
    .toLowerCase(),
);

function update() {
  const words = search.value.toLowerCase().split(/\s+/);
  const found = items.filter((_, place) => words.every((word) => texts[place].includes(word)));
  list.replaceChildren();
  found.slice(0, shown).forEach(draw);
  count.textContent = `${found.length} of the ${items.length} items in this report.`;
  more.hidden = found.length <= shown;
}

search.addEventListener("input", () => {
  shown = PAGE;
  update();
});
more.addEventListener("click", () => {
  shown += 4 * PAGE;
  update();
});
update();
