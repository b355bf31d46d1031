// Installed firmware against a manifest, also where the manifest is one that RMS can flash and cannot compare.
import { flashedAmong, namesOf, partsFor, unverifiableParts, type Part } from '../../../core/request/manifest-parts.js';
import type { ComponentVersion, Reading } from '../../../core/site/hardware.js';
import type { SiteNode } from '../../../core/site/node.js';

type Readings = Map<string, Reading<ComponentVersion[]>>;
/** Asks RMS, with each node's own components. */
type Compare = (nodes: readonly SiteNode[], componentsOf: (node: SiteNode) => readonly string[]) => Promise<Readings>;

const CANNOT_COMPARE = /conflicting versions for component|no comparable firmware versions/;

/**
 * RMS leaves a part with no version out of its answer, and gives none at all if a part has two. Both are reported as
 * unverified here, so that a match of the rest is not taken for proof.
 */
export async function compareParts(
  nodes: readonly SiteNode[],
  parts: readonly Part[],
  components: readonly string[],
  compare: Compare,
): Promise<Readings> {
  // With no parts the manifest could not be read here, and nobody knows what RMS has left out.
  const doubtfulOn = (node: SiteNode): string[] =>
    parts.length > 0 ? unverifiableParts(parts, node, components) : ['every part'];
  const flashedOn = (node: SiteNode): string[] => namesOf(flashedAmong(partsFor(parts, node, components), components));
  const soundOn = (node: SiteNode): string[] =>
    (components.length > 0 ? components : flashedOn(node)).filter((component) => {
      const names = namesOf(partsFor(parts, node, [component]));
      return names.length > 0 && !doubtfulOn(node).some((name) => names.includes(name));
    });

  // RMS calls it an error when a manifest has nothing for a kind of node, but such nodes of a rack are only skipped.
  const isLeftOut = ({ kind }: SiteNode): boolean =>
    parts.length > 0 && partsFor(parts, { kind }, components).length === 0;
  const readings = await compare(
    nodes.filter((node) => !isLeftOut(node)),
    () => components,
  );
  for (const { id } of nodes.filter(isLeftOut)) readings.set(id, { ok: true, value: [] });
  const stumped = new Set(nodes.filter(({ id }) => cannotCompare(readings.get(id))));
  const salvageable = [...stumped].filter((node) => soundOn(node).length > 0);
  for (const [id, reading] of await compare(salvageable, soundOn)) readings.set(id, reading);

  for (const node of nodes) {
    const reading = readings.get(node.id);
    if (reading?.ok) {
      const rest = doubtfulOn(node).filter((name) => !reading.value.some(({ component }) => component === name));
      readings.set(node.id, { ok: true, value: [...reading.value, ...rest.map(unverified)] });
    } else if (stumped.has(node) && (cannotCompare(reading) || reading?.rejected)) {
      const names = flashedOn(node);
      readings.set(node.id, { ok: true, value: (names.length > 0 ? names : ['its firmware']).map(unverified) });
    }
  }
  return readings;
}

function cannotCompare(reading: Reading<unknown> | undefined): boolean {
  return reading?.ok === false && CANNOT_COMPARE.test(reading.error);
}

function unverified(component: string): ComponentVersion {
  return { component, installed: '', wanted: '', status: 'unverified' };
}
