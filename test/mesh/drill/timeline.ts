/** Prints what happens in a scenario as it happens, in seconds from the scenario's start. */
export class Timeline {
  private openedAt?: number;

  open(title: string) {
    console.log(`\n${title}`);
    this.openedAt = Date.now();
  }

  say(who: string, what: string, at = Date.now()) {
    if (this.openedAt === undefined || at < this.openedAt) return;
    console.log(`${((at - this.openedAt) / 1000).toFixed(1).padStart(7)} s  ${who.padEnd(7)} ${what}`);
  }

  close() {
    this.say('drill', 'held');
    this.openedAt = undefined;
  }
}
