// Two simple ways to drain patiently. They are the yardstick for how long the production policy may take.
import { forecastOf } from '../../src/core/drain/forecast.js';
import { opensAt } from '../../src/core/drain/opening.js';
import { DAY, HOUR } from '../../src/core/time.js';

/**
 * Books the cheapest domain at its last job's end, or the opening after it, under a price of 18 GPU-hours that doubles
 * each day and starts again whenever a domain goes for less. It steers the cheapest of the rest.
 */
export function bookAndSteer() {
  let since;
  let steered = new Set();
  return (rollout, now) => {
    const price = 18 * 2 ** ((now - (since ??= now)) / DAY);
    const offerOf = (unit) => {
      const { idleGpuHours, freeAt, gpus } = forecastOf(unit.trays, now);
      const from = opensAt(unit.calendar, freeAt);
      return { unit, from, cost: idleGpuHours + (gpus * (from - freeAt)) / HOUR };
    };
    for (const [unit, { bookedFrom }] of rollout.emptying) {
      const { cost, from } = offerOf(unit);
      if (cost > 2 * price) rollout.giveBack(unit);
      else rollout.hold(unit, Math.min(bookedFrom, from));
    }
    const offers = [...rollout.waiting].map(offerOf).sort((a, b) => a.cost - b.cost);
    for (const { unit, cost, from } of offers) {
      if (cost >= price || unit.trays.length > rollout.room) continue;
      rollout.hold(unit, from);
      if (cost < 18) since = now;
    }
    const rank = ({ unit, cost }) => (steered.has(unit) ? cost / 4 : cost);
    const left = offers.filter(({ unit }) => rollout.waiting.has(unit)).sort((a, b) => rank(a) - rank(b));
    steered = new Set(left.slice(0, rollout.budget / 18).map(({ unit }) => unit));
    rollout.steer([...steered].flatMap(({ trays }) => trays));
  };
}
/** Takes any empty tray, and after two days also drains the others by name. */
export function takeIdleTrays(rollout, now) {
  for (const unit of rollout.waiting) if (rollout.room > 0 && unit.trays[0].users.length === 0) rollout.hold(unit);
  if (now - rollout.startedAt < 2 * DAY) return;
  for (const unit of rollout.waiting) if (rollout.room > 0) rollout.hold(unit);
}
