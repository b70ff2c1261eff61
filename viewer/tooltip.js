// The tooltip of a canvas.
import { element } from "./dom.js";

const [MARGIN, BESIDE, BELOW] = [8, 14, 18];

export class Tooltip {
  /** @param {HTMLElement} target @param {(x: number, y: number) => string} textAt empty for none */
  constructor(target, textAt) {
    this.target = target;
    this.textAt = textAt;
    /** @type {{clientX: number, clientY: number} | null} */
    this.pointer = null;
    target.addEventListener("pointermove", (event) => {
      // A finger never leaves, so its tooltip would stay.
      if (event.pointerType === "touch") return;
      this.pointer = event;
      this.refresh();
    });
    target.addEventListener("pointerleave", () => this.hide());
    for (const type of ["keydown", "scroll", "resize"]) addEventListener(type, () => this.hide());
  }

  hide() {
    if (this.pointer) element("tooltip").hidden = true;
    this.pointer = null;
  }

  /** To be called whenever what lies under the pointer may have changed. */
  refresh() {
    if (!this.pointer) return;
    const { clientX, clientY } = this.pointer;
    const { left, top } = this.target.getBoundingClientRect();
    const tooltip = element("tooltip");
    tooltip.textContent = this.textAt(clientX - left, clientY - top);
    tooltip.hidden = !tooltip.textContent;
    const { offsetWidth, offsetHeight } = tooltip;
    const { clientWidth, clientHeight } = document.documentElement;
    const x = Math.min(clientX + BESIDE, clientWidth - offsetWidth - MARGIN);
    const fitsBelow = clientY + BELOW + offsetHeight <= clientHeight;
    const y = fitsBelow ? clientY + BELOW : clientY - offsetHeight - MARGIN;
    tooltip.style.translate = `${Math.max(x, 0)}px ${Math.max(y, 0)}px`;
  }
}
