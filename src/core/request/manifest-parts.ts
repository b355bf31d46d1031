// Which parts of an RMS manifest go to which nodes, and what can be said of them beforehand.
import type { NodeKind, SiteNode } from '../site/node.js';
import { someOf } from '../text.js';

/** One firmware entry of a manifest. */
export interface Part {
  /** As the manifest has it, such as BMC+FPGA+EROT. */
  name: string;
  kind: NodeKind;
  hasPayload: boolean;
  /** A bundle has one for each piece in it. */
  versions: { piece: string; version: string }[];
}

export type ListedPart = Pick<Part, 'name' | 'versions'>;

type Hardware = Pick<SiteNode, 'kind' | 'type'>;

const SHELF_VENDOR = /liteon|delta/;
/** Flashed only when a request names them. */
const OPT_IN = /^(cx7|cx8|bf3nic|linkx)$/;
/** The chips that a tray's HMC package can flash one by one, such as GPU_0. */
const HMC_CHIP = /_\d+$/;
/** Real manifests also list parts that RMS passes over, such as drives. These are the ones that it is known to flash. */
const FLASHED: Record<NodeKind, RegExp> = {
  compute: /^(bmc|hmc|bios)$/,
  switch: /bmc|bios|cpld|fpga|erot/,
  power_shelf: /pmc|psu/,
};

/** Some releases list a shelf's parts under a compute board, and RMS takes them from there. */
export function partOf(name: string, board: NodeKind, rest: Pick<Part, 'hasPayload' | 'versions'>): Part {
  return { name, kind: board === 'compute' && SHELF_VENDOR.test(plain(name)) ? 'power_shelf' : board, ...rest };
}

/** The parts that a request with these components sends to this hardware. No components means the default ones. */
export function partsFor(parts: readonly Part[], hardware: Hardware, components: readonly string[]): Part[] {
  return parts.filter(
    (part) =>
      fits(part, hardware) &&
      (components.length > 0 ? components.some((name) => answersTo(part, name)) : !OPT_IN.test(plain(part.name))),
  );
}

/** Those of a request's components that this hardware has. RMS fails a node for each one that it lacks. */
export function componentsFor(parts: readonly Part[], hardware: Hardware, components: readonly string[]): string[] {
  return components.filter((name) => partsFor(parts, hardware, [name]).length > 0);
}

/** Why RMS would fail a flash of this hardware, after the drain. */
export function flashProblem(
  parts: readonly Part[],
  targets: readonly Hardware[],
  components: readonly string[],
): string | undefined {
  const strays = components.filter((name) => targets.every((target) => partsFor(parts, target, [name]).length === 0));
  if (strays.length > 0) {
    const present = namesOf(parts.filter((part) => targets.some((target) => fits(part, target))));
    return `the manifest has no component ${someOf(strays)} for these nodes; it has ${someOf(present, 10) || 'none'}`;
  }
  for (const target of targets) {
    const chosen = partsFor(parts, target, components);
    const supplied = new Set(namesOf(chosen.filter(({ hasPayload }) => hasPayload)));
    const needed = supplied.size > 0 ? flashedAmong(chosen, components) : chosen;
    const empty = namesOf(needed).filter((name) => !supplied.has(name));
    if (empty.length > 0) {
      const need = 'a part needs a location with a Location that is not blank, and a Type of Firmware or Binary';
      return `the manifest gives RMS nothing to download for ${someOf(empty)} (${target.kind}): ${need}`;
    }
  }
  return undefined;
}

/** The parts that will be flashed and that no version can prove: they have none, or two for one piece. */
export function unverifiableParts(parts: readonly Part[], hardware: Hardware, components: readonly string[]): string[] {
  const flashed = flashedAmong(partsFor(parts, hardware, components), components);
  const seen = new Map<string, string>();
  const doubtful = flashed.filter(
    ({ name, versions }) =>
      versions.length === 0 ||
      versions.some(({ piece, version }) => {
        const key = `${plain(name)} ${plain(piece)}`;
        if (!seen.has(key)) seen.set(key, version.toLowerCase());
        return seen.get(key) !== version.toLowerCase();
      }),
  );
  return namesOf(doubtful);
}

/** What the manifest lists for this hardware, and a request that names no components does not flash: NICs, drives. */
export function partsPassedOver(parts: readonly Part[], hardware: Hardware): ListedPart[] {
  const flashed = flashedAmong(partsFor(parts, hardware, []), []);
  const others = parts.filter((part) => fits(part, hardware) && !flashed.includes(part));
  return namesOf(others).map((name) => {
    const versions = others.flatMap((part) => (part.name === name ? part.versions : []));
    return { name, versions };
  });
}

export function namesOf(parts: readonly Part[]): string[] {
  return [...new Set(parts.map(({ name }) => name))];
}

export function flashedAmong(chosen: readonly Part[], components: readonly string[]): Part[] {
  return chosen.filter(({ name, kind }) => components.length > 0 || FLASHED[kind].test(plain(name)));
}

function fits({ name, kind }: Part, hardware: Hardware): boolean {
  const [partVendor, nodeVendor] = [name, hardware.type ?? ''].map((text) => SHELF_VENDOR.exec(plain(text))?.[0]);
  return kind === hardware.kind && (!partVendor || !nodeVendor || partVendor === nodeVendor);
}

function answersTo({ name }: Part, component: string): boolean {
  if (plain(name) === 'hmc' && HMC_CHIP.test(component)) return true;
  const pieces = name.split('+').map((piece) => plain(piece).replace('sbios', 'bios'));
  return [plain(name), ...pieces].includes(plain(component));
}

/** A manifest's "LiteOn PSU" is a filter's "LiteOnPSU". */
function plain(name: string): string {
  return name.toLowerCase().replace(/[^a-z\d]/g, '');
}
