// Runs before the page is painted, so that the chosen theme never flashes. With no choice, the system's applies.
try {
  const theme = localStorage.getItem("theme");
  if (theme) document.documentElement.dataset.theme = theme;
} catch {
  // Storage is switched off.
}
document.documentElement.classList.add("scripted");
