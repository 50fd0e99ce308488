// Search, paging and zoom. The page is whole without this script.
"use strict";

function button(after, text, action) {
  const made = Object.assign(document.createElement("button"), { textContent: text, onclick: action });
  after.after(made);
  return made;
}

// Show a list a part at a time, and only the items that match the search.
function pageThrough(list, search) {
  const items = [...list.children];
  const names = items.map((item) => (item.dataset.name ?? [...item.cells].map((c) => c.textContent).join("\t")));
  const first = items.length <= 24 ? 24 : 12;
  let most = first;
  const more = button(list.closest(".scrolls") ?? list, "", () => { most *= 5; show(); });
  function show() {
    const wanted = search.value.trim().toLowerCase();
    let found = 0;
    items.forEach((item, number) => {
      const name = names[number].toLowerCase();
      const exact = wanted !== "" && name === wanted;
      item.hidden = !(name.includes(wanted) && (++found <= most || exact));
      item.style.order = exact ? -1 : "";
    });
    more.hidden = found <= most && (found > 0 || wanted === "");
    more.disabled = found === 0;
    more.textContent = found ? `Show more of ${found.toLocaleString("en")}` : "Nothing matches";
  }
  search.addEventListener("input", () => { most = first; show(); });
  show();
}

function highlight(picture, search, bringIntoView) {
  search.addEventListener("input", () => {
    const wanted = search.value.trim().toLowerCase();
    const dots = [...picture.querySelectorAll(".dot")];
    // A box's hint starts with "Display name (name)", and a clique's ends with a line of its variables.
    const line = picture.classList.contains("boxes") ? 0 : -1;
    const names = dots.map((dot) => dot.firstChild.textContent.toLowerCase().split("\n").at(line));
    const whole = names.map((name) => `, ${name}, `.includes(`, ${wanted}, `) || name.endsWith(` (${wanted})`));
    const found = whole.includes(true) ? whole : names.map((name) => name.includes(wanted));
    picture.classList.toggle("searching", wanted !== "");
    dots.forEach((dot, number) => dot.classList.toggle("found", wanted !== "" && found[number]));
    if (line === 0) bringIntoView(wanted !== "" && found.filter(Boolean).length === 1 && dots[found.indexOf(true)]);
  });
}

// Gives a function that zooms until one shape can be read, or else shows everything.
function zoomable(picture) {
  const view = picture.viewBox.baseVal;
  const { width, height } = view;
  const crowded = picture.classList.contains("crowded");
  const labels = picture.querySelector("[font-size]");
  const labelSize = Number(labels.getAttribute("font-size"));
  function zoom(factor, x = view.x + view.width / 2, y = view.y + view.height / 2) {
    const scale = Math.min(1 / factor, width / view.width);
    Object.assign(view, {
      x: x - (x - view.x) * scale, y: y - (y - view.y) * scale, width: view.width * scale, height: view.height * scale,
    });
    if (view.width >= width * 0.999) Object.assign(view, { x: 0, y: 0, width, height });
    if (picture.classList.contains("boxes")) return;
    labels.setAttribute("font-size", Math.min(labelSize, (13 * view.width) / width));
    picture.classList.toggle("crowded", crowded && view.width > width / 2.5);
  }
  button(picture, "Zoom out", () => zoom(1 / 1.7));
  button(picture, "Zoom in", () => zoom(1.7));
  picture.addEventListener("dblclick", (event) => {
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(picture.getScreenCTM().inverse());
    zoom(1.7, point.x, point.y);
  });
  picture.addEventListener("pointermove", (event) => {
    if (!event.buttons) return;
    view.x -= event.movementX / picture.getScreenCTM().a;
    view.y -= event.movementY / picture.getScreenCTM().a;
  });
  return (shape) => {
    Object.assign(view, { x: 0, y: 0, width, height });
    const scale = picture.getScreenCTM().a;
    if (!shape || scale > 0.8) return;
    const box = shape.getBBox();
    zoom(1 / scale);
    Object.assign(view, { x: box.x + (box.width - view.width) / 2, y: box.y + (box.height - view.height) / 2 });
  };
}

for (const search of document.querySelectorAll("section input")) {
  for (const list of search.closest("section").querySelectorAll(".items")) pageThrough(list, search);
  for (const picture of search.closest("section").querySelectorAll(".network")) {
    highlight(picture, search, zoomable(picture));
  }
}
