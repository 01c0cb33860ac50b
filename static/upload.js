// The upload form: of a file and the text, the one touched last is analysed, and the form shows which.
"use strict";

const source = $("#source");
const fileField = $('#upload [name="file"]');
const keptFile = $('#upload [name="kept_file"]');

// The server settles the target; this only shows what it is likely to find.
async function showTarget() {
  const file = fileField.files[0];
  const text = file ? await file.slice(0, 8 << 20).text() : source.value;
  const named = /"target-cpu"="(gfx[\w-]+)"/.exec(text) ?? /-mcpu[= ](gfx[\w-]+)/.exec(text);
  const inTriple = /target triple = "amdgpu(\d+)\.(\w\w)-/.exec(text);
  const target = inTriple ? `gfx${inTriple[1]}${inTriple[2]}` : named?.[1];
  $('#upload [name="target"] option').textContent = target ? `${target}, from the file` : "from the file";
}

// Text without a name is not sent, but stays in its box.
function showChoice() {
  if (fileField.files.length && keptFile) keptFile.checked = false;
  const hasFile = fileField.files.length > 0 || !!keptFile?.checked;
  source.name = hasFile ? "" : "source";
  source.classList.toggle("unused", hasFile);
  $("#clear-file").hidden = !hasFile;
  showTarget();
}

function useText() {
  fileField.value = "";
  if (keptFile) keptFile.checked = false;
  showChoice();
}

source.addEventListener("input", useText);
source.addEventListener("beforeinput", () => {
  const isAllReplaced = source.selectionStart === 0 && source.selectionEnd === source.value.length;
  if (isAllReplaced) $('#upload [name="filename"]')?.remove();
});
$("#clear-file").addEventListener("click", useText);
fileField.addEventListener("change", showChoice);
keptFile?.addEventListener("change", () => {
  fileField.value = "";
  showChoice();
});
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  fileField.files = event.dataTransfer.files;
  showChoice();
});
addEventListener("pageshow", () => setTimeout(showChoice)); // After Back, the browser restores the fields first.

if (source.dataset.errorLine) source.scrollTop = (source.dataset.errorLine - 4) * parseFloat(getComputedStyle(source).lineHeight);
