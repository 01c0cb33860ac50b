// The forms of a diff and a scan: of the files, the folder and what was kept, the one chosen last counts.
"use strict";

for (const chooser of document.querySelectorAll("[data-chooser]")) {
  chooser.addEventListener("change", (event) => {
    for (const field of chooser.querySelectorAll('[type="file"], [type="checkbox"]')) {
      if (field === event.target) continue;
      if (field.type === "file") field.value = "";
      else field.checked = false;
    }
  });
}

// A switch is on or off, and not both.
$("#diff .sides")?.addEventListener("change", (event) => {
  for (const box of event.target.closest("td").querySelectorAll('[type="checkbox"]')) {
    if (box !== event.target) box.checked = false;
  }
});
