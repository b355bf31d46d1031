import { createHash } from 'node:crypto';

export type Dice = ReturnType<typeof diceFor>;

/** Random choices that depend on nothing but the name. */
export function diceFor(name: string) {
  let rolls = 0;
  const roll = () => createHash('sha256').update(`${name} ${rolls++}`).digest().readUInt32BE() / 2 ** 32;
  const between = (low: number, high: number) => low + Math.floor(roll() * (high - low + 1));
  const pick = <T>(items: readonly T[]): T => items[between(0, items.length - 1)];
  return {
    between,
    pick,
    chance: (probability: number) => roll() < probability,
    /** One item or more. */
    some: <T>(items: readonly T[]): T[] => [...new Set([pick(items), ...items.filter(() => roll() < 0.25)])],
  };
}
