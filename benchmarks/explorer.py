"""The explorer, measured in Chromium."""

import time
from statistics import median

from benchmarks.harness import bif_path, command_line, draw_evidence, duration, print_row, standard
from tests.explorer.browsers import chromium, chromium_path
from tests.explorer.helpers import explorer

# From the click until the frame with the new bars has been drawn.
CLICK = """async (id) => {
  const start = performance.now();
  document.getElementById(id).dispatchEvent(new MouseEvent("click", { bubbles: true }));
  do await new Promise(requestAnimationFrame); while (document.body.ariaBusy === "true");
  await new Promise((done) => setTimeout(done));
  return (performance.now() - start) / 1000;
}"""


# A large network opens as names, and a click on one brings its card.
ZOOM_IN = """(id) => {
  document.getElementById(id).dispatchEvent(new MouseEvent("click", { bubbles: true }));
  document.getElementById("graph").dispatchEvent(new KeyboardEvent("keydown", { key: "Escape" }));
}"""
NEXT_FRAME = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def main():
    options = command_line(__doc__, ["alarm", "hepar2", "andes", "pigs", "munin"])
    if not chromium_path():
        print("There is no Chromium on the PATH.")
        return
    print_row("Network", "From the command to the first bars", "A click: median", "Worst")
    print_row(*["---"] * 4)
    with chromium() as page:
        for name in options.networks:
            network = standard(name)
            findings = [*draw_evidence(network, options.rng, 1).items()][:11]
            start = time.perf_counter()
            with explorer(bif_path(name)) as (_, address):
                page.open(address)
                page.run(NEXT_FRAME)
                first, clicks = time.perf_counter() - start, []
                page.run(ZOOM_IN, "node-0")
                page.run(NEXT_FRAME)
                for variable, state in findings:
                    node = network.nodes.number(variable)
                    line = f"line-{node}-{network.nodes.state(node, state)}"
                    clicks.append(page.run(CLICK, line))
                assert len(page.texts("#findings li")) == len(findings) and not page.texts("#error")
                page.leave()
            print_row(name, *map(duration, (first, median(clicks), max(clicks))))


if __name__ == "__main__":
    main()
