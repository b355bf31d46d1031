// What goes with an image to a BMC, and when the BMC then writes it.
import type { Package } from './manifest.js';
import type { InstalledPart } from './parts.js';
import { APPLY_TIME, type Json, type PartRule, type Vendor } from './vendors.js';

export type Route = 'push' | 'download';

/** The vendor's rules for an image of these parts. */
export function rulesFor(vendor: Vendor, one: Package, parts: readonly InstalledPart[]): PartRule[] {
  return (vendor.partRules ?? []).filter(
    (rule) => parts.some(({ id }) => rule.parts.test(id)) && !(rule.unlessOemParameters && one.oemParameters),
  );
}

/** The vendor's parameters, and over them the package's own, key by key at every depth. */
export function parametersOf(
  vendor: Vendor,
  one: Package,
  parts: readonly InstalledPart[],
  rules: readonly PartRule[],
  force: boolean,
): Json {
  const targetsOf = (rule: PartRule): string[] =>
    rule.target ? [rule.target] : parts.filter(({ id }) => rule.parts.test(id)).flatMap(({ related }) => related);
  return [
    vendor.parameters,
    ...rules.map(({ parameters }) => parameters),
    rules.length > 0 && { Targets: [...new Set(rules.flatMap(targetsOf))] },
    force && vendor.force === 'parameter' && { ForceUpdate: true },
    one.targets && { Targets: one.targets },
    one.parameters,
  ].reduce<Json>((all, more) => (more ? merge(all, more) : all), {});
}

/** Whether a task that is scheduled waits for a restart of ours. Any other restarts the host itself, and must be left to. */
export function waitsForRestart(vendor: Vendor, { parameters }: Package, route: Route): boolean {
  const applyTime = parameters?.[APPLY_TIME];
  return applyTime ? applyTime === 'OnReset' : route === 'download' && vendor.parksDownloads === true;
}

export function restartsHost({ activate }: Package): boolean {
  return activate === 'power-cycle' || activate === 'aux-cycle';
}

export function needsRestart({ file }: Package): string {
  return `its BMC writes ${file} only when the host next starts, so the package needs "activate": "power-cycle"`;
}

function merge(under: Json, over: Json): Json {
  const merged = Object.entries(over).map(([key, value]) => {
    const below = Object.hasOwn(under, key) ? under[key] : undefined;
    return [key, isObject(below) && isObject(value) ? merge(below, value) : value];
  });
  return { ...under, ...Object.fromEntries(merged) };
}

function isObject(value: unknown): value is Json {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
