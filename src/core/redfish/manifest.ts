// The manifest of the Redfish updater: packages, in the order in which they are installed.
import { z } from 'zod';
import { problemsIn, Refusal } from '../refusal.js';
import { parseManifestJson } from '../request/manifest.js';
import { someOf } from '../text.js';

export const ACTIVATIONS = ['none', 'bmc-reset', 'power-cycle', 'aux-cycle'] as const;
export type Activation = (typeof ACTIVATIONS)[number];
const WRITTEN = [...ACTIVATIONS, 'with-next'] as const;

const MOST_PACKAGES = 16;
const MOST_ENTRIES = 200;

const text = z.string('expected text (put a number in quotes)').trim().min(1, 'must not be empty').max(256);
const jsonObject = z.record(z.string(), z.unknown(), 'expected an object');

const file = text.refine(
  (path) => !/^\/|[\\\p{Cc}]/u.test(path) && !path.split('/').includes('..'),
  "must be a path under the site's redfish.images, without .. or a leading slash",
);
const url = z
  .string()
  .max(2048)
  .regex(/^https?:\/\/[^\s/@]+\/\S*$/i, 'must be an http or https URL, without a user name or password');
const expectations = z
  .record(text, text, 'expected an object of part ids and their versions')
  .refine((parts) => Object.keys(parts).length > 0, 'name at least one part, whose version proves the package')
  .refine((parts) => Object.keys(parts).length <= MOST_ENTRIES, `must have at most ${MOST_ENTRIES} entries`);

const packageSchema = z.strictObject({
  file,
  sha256: text.toLowerCase().regex(/^[\da-f]{64}$/, 'must be 64 hexadecimal digits, as sha256sum prints'),
  models: z.array(text).min(1, 'must not be empty; leave it out for every model').max(MOST_ENTRIES).optional(),
  expect: expectations,
  activate: text.toLowerCase().pipe(z.enum(WRITTEN, `must be one of ${WRITTEN.join(', ')}`)),
  targets: z.array(text.startsWith('/', 'must be a path on the BMC')).max(MOST_ENTRIES).optional(),
  parameters: jsonObject.optional(),
  oemParameters: jsonObject.optional(),
  url: url.optional(),
});
const manifestSchema = z.object({ name: text, packages: z.array(packageSchema).min(1).max(MOST_PACKAGES) });

/** `index` is its place in the manifest. */
export type Package = z.infer<typeof packageSchema> & { index: number };

export interface RedfishManifest {
  name: string;
  packages: Package[];
}

/** Which updaters a manifest is written for. One file may hold both forms, side by side. */
export function updatersOf(manifest: string, field: string): Record<'rms' | 'redfish' | 'inBand', boolean> {
  const json = parseManifestJson(manifest, field);
  const has = (key: string): boolean => typeof json === 'object' && json !== null && key in json;
  const [redfish, inBand] = [has('packages'), has('inBand')];
  return { redfish, inBand, rms: has('Milestones') || !(redfish || inBand) };
}

export function parseRedfishManifest(manifest: string, field: string): RedfishManifest {
  const parsed = manifestSchema.safeParse(parseManifestJson(manifest, field));
  if (!parsed.success) {
    throw new Refusal('INVALID_ARGUMENT', `${field}: not a Redfish manifest: ${problemsIn(parsed.error)}`);
  }
  return { name: parsed.data.name, packages: parsed.data.packages.map((found, index) => ({ ...found, index })) };
}

/** The package whose activation this one shares. If none follows, it waits for the restart that ends the host's work. */
export function activatorOf(one: Package, packages: readonly Package[]): { index?: number; activate: Activation } {
  for (const { index, activate } of packages)
    if (index >= one.index && activate !== 'with-next') return { index, activate };
  return { activate: 'power-cycle' };
}

/** A request's component names a package by its file, or by one of the parts that it expects. */
export function answersTo({ file, expect }: Package, component: string): boolean {
  return [file, ...Object.keys(expect)].some((name) => name.toLowerCase() === component.toLowerCase());
}

/** The packages for a system of this model, or why there are none. */
export function packagesFor(
  { packages }: RedfishManifest,
  model: string | undefined,
  components: readonly string[],
): Package[] | string {
  const asked = packages.filter((one) => components.length === 0 || components.some((name) => answersTo(one, name)));
  const isThisModel = (name: string): boolean => name.toLowerCase() === model?.trim().toLowerCase();
  const fitting = asked.filter(({ models }) => !models || models.some(isThisModel));
  // With no model, nothing says that the packages for some models are not for this one.
  if (fitting.length > 0 && (model || fitting.length === asked.length)) return fitting;
  const known = someOf([...new Set(asked.flatMap(({ models }) => models ?? []))], 5);
  const system = model ? `the model ${model}` : 'a system that names no model';
  return `the manifest has no package for ${system}${known && `; it has packages for ${known}`}`;
}
