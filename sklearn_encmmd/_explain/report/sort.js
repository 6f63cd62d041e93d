// Sort the table of columns by the heading that is clicked, and the other way on a second click.
for (const button of document.querySelectorAll(".columns th button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement;
    const body = heading.closest("table").tBodies[0];
    const order = heading.getAttribute("aria-sort");
    const ascending = order ? order === "descending" : !("descending" in button.dataset);
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    const compare = (a, b) =>
      "value" in a.dataset
        ? a.dataset.value - b.dataset.value
        : a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
    const place = heading.cellIndex;
    const rows = [...body.rows];
    rows.sort((a, b) => (ascending ? 1 : -1) * compare(a.cells[place], b.cells[place]));
    body.append(...rows);
  });
}
