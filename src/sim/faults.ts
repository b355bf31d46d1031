/** The faults that are waiting to happen, by name. */
export class Faults {
  readonly #remaining = new Map<string, number>();
  readonly #held = new Map<string, (() => void)[]>();

  arm(fault: string, times = Infinity): void {
    this.#remaining.set(fault, (this.#remaining.get(fault) ?? 0) + times);
  }

  /** Uses up one occurrence. */
  fires(fault: string): boolean {
    const remaining = this.#remaining.get(fault) ?? 0;
    if (remaining > 0) this.#remaining.set(fault, remaining - 1);
    return remaining > 0;
  }

  disarm(fault: string): void {
    this.#remaining.delete(fault);
  }

  hold(node: string): void {
    if (!this.#held.has(node)) this.#held.set(node, []);
  }

  letGo(node: string): void {
    const waiting = this.#held.get(node) ?? [];
    this.#held.delete(node);
    for (const proceed of waiting) proceed();
  }

  /** Proceeds once none of these nodes is held. */
  unlessHeld(nodes: readonly string[], proceed: () => void): void {
    const waiting = nodes.map((node) => this.#held.get(node)).find((found) => found !== undefined);
    if (waiting) waiting.push(() => this.unlessHeld(nodes, proceed));
    else proceed();
  }

  clear(): void {
    this.#remaining.clear();
    for (const node of [...this.#held.keys()]) this.letGo(node);
  }
}
