for (const heading of document.querySelectorAll("th[data-first]")) {
  heading.addEventListener("click", () => {
    const reversed = { ascending: "descending", descending: "ascending" };
    const order = reversed[heading.getAttribute("aria-sort")] ?? heading.dataset.first;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", order);

    const body = heading.closest("table").tBodies[0];
    const text = (row) => row.cells[heading.cellIndex].textContent;
    const number = (value) => parseFloat(value.replace("[", ""));
    const compare = heading.classList.contains("number")
      ? (a, b) => number(a) - number(b)
      : (a, b) => a.localeCompare(b, "en", { numeric: true });
    const sign = order === "ascending" ? 1 : -1;
    // Empty cells go last in either direction.
    body.append(...[...body.rows].sort((a, b) => !text(a) - !text(b) || sign * compare(text(a), text(b))));
  });
}

for (const input of document.querySelectorAll(".slider input")) {
  input.addEventListener("input", () => input.parentElement.style.setProperty("--at", `${input.value}%`));
}
