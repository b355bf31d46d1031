// Two simple ways to drain patiently. They are the yardstick for how long the production policy may take.
import { forecastOf } from '../../src/core/drain/forecast.js';
import { DAY } from '../../src/core/time.js';

/** Books the cheapest domain at its last job's end, under a price of 18 GPU-hours that doubles each day. */
export function bookCheapest(rollout, now) {
  const price = 18 * 2 ** ((now - rollout.startedAt) / DAY);
  for (const [unit, { bookedFrom }] of rollout.emptying) {
    const { idleGpuHours, freeAt } = forecastOf(unit.trays, now);
    if (idleGpuHours > 2 * price) rollout.giveBack(unit);
    else rollout.hold(unit, Math.min(bookedFrom, freeAt));
  }
  if (rollout.room === 0) return;
  const offers = [...rollout.waiting].map((unit) => ({ unit, ...forecastOf(unit.trays, now) }));
  for (const { unit, idleGpuHours, freeAt } of offers.sort((a, b) => a.idleGpuHours - b.idleGpuHours)) {
    if (idleGpuHours < price && unit.trays.length <= rollout.room) rollout.hold(unit, freeAt);
  }
}

/** Takes any empty tray, and after two days also drains the others by name. */
export function takeIdleTrays(rollout, now) {
  for (const unit of rollout.waiting) if (rollout.room > 0 && unit.trays[0].users.length === 0) rollout.hold(unit);
  if (now - rollout.startedAt < 2 * DAY) return;
  for (const unit of rollout.waiting) if (rollout.room > 0) rollout.hold(unit);
}
