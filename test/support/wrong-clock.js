// Loaded before mnme, it puts the host's clock off by the milliseconds in the file that CLOCK_FILE names.
import { readFileSync } from 'node:fs';
import { isMainThread } from 'node:worker_threads';

const TrueDate = Date;
const read = () => Number(readFileSync(process.env.CLOCK_FILE, 'utf8'));

if (isMainThread) {
  let aheadMs = read();
  setInterval(() => (aheadMs = read()), 100).unref();
  const now = () => TrueDate.now() + aheadMs;
  globalThis.Date = new Proxy(TrueDate, {
    construct: (_, args, target) => Reflect.construct(TrueDate, args.length > 0 ? args : [now()], target),
    get: (_, key) => (key === 'now' ? now : TrueDate[key]),
  });
}
