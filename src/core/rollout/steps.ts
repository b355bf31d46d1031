/**
 * Work on a whole site, which yields between short steps so that its caller can answer others meanwhile. Done in one
 * go, 100,000 nodes would keep a server from every other call for a second.
 */
export type Steps<Result> = Generator<void, Result, void>;

const ITEMS_PER_STEP = 64;

/** For what takes microseconds an item. Anything longer is a step by itself. */
export function* forEach<Item>(items: Iterable<Item>, visit: (item: Item) => unknown): Steps<void> {
  let visited = 0;
  for (const item of items) {
    visit(item);
    if (++visited % ITEMS_PER_STEP === 0) yield;
  }
}

export function* groupBy<Item>(items: Iterable<Item>, keyOf: (item: Item) => string): Steps<Map<string, Item[]>> {
  const groups = new Map<string, Item[]>();
  yield* forEach(items, (item) => {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  });
  return groups;
}
