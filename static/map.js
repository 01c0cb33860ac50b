// The map: naming a band, dragging to zoom, the slider and Play. It builds on app.js.
"use strict";

const SHORTEST_DRAG = 6; // pixels
const PLAY_PAUSE = 700; // milliseconds

let drag = null;
let wasDragged = false;
let playTimer = null;

document.addEventListener("mouseover", (event) => {
  const caption = $(".pointed");
  if (!caption) return;
  caption.dataset.hint ??= caption.textContent;
  caption.textContent = event.target.closest?.(".bands path")?.textContent || caption.dataset.hint;
});

// htmx does not boost a link inside an SVG.
document.addEventListener("click", (event) => {
  const link = event.target.closest("#pane .map a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (!wasDragged) visit(link.getAttribute("href"));
});

document.addEventListener("pointerdown", (event) => {
  const map = event.target.closest(".map[data-zoom]");
  wasDragged = false;
  if (!map || event.button || event.pointerType === "touch") return;
  event.preventDefault();
  const shade = document.createElementNS(map.namespaceURI, "rect");
  shade.classList.add("drag");
  shade.setAttribute("height", "100%");
  map.append(shade);
  drag = { map, shade, from: event.clientX };
});
document.addEventListener("dragstart", (event) => drag && event.preventDefault());

function draggedPixels(event) {
  const box = drag.map.parentElement.getBoundingClientRect();
  const within = (x) => Math.min(Math.max(x - box.left, 0), box.width);
  const [left, right] = [drag.from, event.clientX].map(within).sort((a, b) => a - b);
  return { left, right, width: box.width };
}

document.addEventListener("pointermove", (event) => {
  if (!drag) return;
  const { left, right } = draggedPixels(event);
  drag.shade.setAttribute("x", left);
  drag.shade.setAttribute("width", right - left);
});

document.addEventListener("pointerup", (event) => {
  if (!drag) return;
  const { left, right, width } = draggedPixels(event);
  const { zoom, first, count } = drag.map.dataset;
  drag.shade.remove();
  drag = null;
  wasDragged = right - left >= SHORTEST_DRAG;
  const instruction = (x) => Number(first) + (x / width) * count;
  if (wasDragged) visit(`${zoom}${Math.floor(instruction(left)) + 1}-${Math.ceil(instruction(right))}`);
});

document.addEventListener("change", (event) => {
  if (event.target.id !== "slider") return;
  const form = event.target.form;
  visit(`${form.action}?${new URLSearchParams(new FormData(form))}`);
});

function showPlaying(isPlaying) {
  if (!isPlaying) {
    clearInterval(playTimer);
    playTimer = null;
  }
  const button = $("#play");
  if (!button) return;
  button.textContent = isPlaying ? "Pause" : "Play";
  button.ariaPressed = isPlaying;
}

const nextChange = () => $('.step-bar a[data-key="n"]');

actions.play = (button) => {
  if (playTimer) return showPlaying(false);
  nextChange() ? visit(nextChange().href) : visit(button.dataset.start);
  playTimer = setInterval(() => {
    if (isSwapping) return;
    nextChange() && $("#failure").hidden ? visit(nextChange().href) : showPlaying(false);
  }, PLAY_PAUSE);
  showPlaying(true);
};

// Anything else that the user does ends it.
document.addEventListener("click", (event) => event.target.id === "play" || showPlaying(false), true);
document.addEventListener("input", () => showPlaying(false));
addEventListener("popstate", () => showPlaying(false));
document.addEventListener("htmx:after:settle", () => showPlaying(Boolean(playTimer && nextChange())));
