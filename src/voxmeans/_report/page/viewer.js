const images = document.querySelectorAll("#image img");
const labels = document.querySelectorAll("#labels .slice");
const slider = document.getElementById("slider");

function show(place) {
  images.forEach((image, other) => {
    image.hidden = labels[other].hidden = other !== place;
  });
  document.getElementById("under").src = images[place].src;
  if (slider) {
    const index = images[place].dataset.index;
    document.getElementById("index").value = index;
    slider.setAttribute("aria-valuetext", index);
  }
}

slider?.addEventListener("input", () => show(slider.valueAsNumber));
show(slider?.valueAsNumber ?? 0);
