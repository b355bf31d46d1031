// The part of a manifest that is installed from the host: drivers, kernels and NICs. The site file has the programs.
import { z } from 'zod';
import { LIMITS } from '../limits.js';
import { updatersOf } from '../redfish/manifest.js';
import { Refusal, problemsIn } from '../refusal.js';
import { parseManifestJson } from '../request/manifest.js';
import type { ComponentVersion } from '../site/hardware.js';
import { someOf, clip } from '../text.js';

export const MOST_INSTALLERS = 16;

/** What a plan needs to know of one of the site's installers. */
export interface InstallerOutline {
  name: string;
  /** `before-next`: the host restarts at once, and not after the last install. */
  restart: boolean | 'before-next';
  /** An NVLink domain never serves on two versions of it. */
  isTogether: boolean;
}

export interface InBandPart {
  name: string;
  version: string;
}

const TEXT = 'expected text (put a number in quotes)';
// Sites put it into commands.
const version = z
  .string(TEXT)
  .regex(/^[\w.+:~-]{1,128}$/, 'must be 1 to 128 of the characters A-Z a-z 0-9 . _ + : ~ -');
const parts = z
  .array(z.strictObject({ name: z.string(TEXT).trim().min(1).max(LIMITS.nameLength), version }), 'expected a list')
  .max(MOST_INSTALLERS)
  .refine((all) => new Set(all.map(({ name }) => name.toLowerCase())).size === all.length, 'name each installer once');
const manifestSchema = z.object({ name: z.string(TEXT).trim().max(256).optional(), inBand: parts });

export interface InBandManifest {
  name: string;
  /** Those that the request's components choose, in their order. */
  parts: InBandPart[];
  /** The components that are left for the firmware. Nothing if the manifest has none, or the request wants none of it. */
  outside?: string[];
}

export function readInBand(manifest: string, field: string, components: readonly string[]): InBandManifest {
  const forms = updatersOf(manifest, field);
  if (!forms.inBand) return { name: '', parts: [], outside: [...components] };
  const parsed = manifestSchema.safeParse(parseManifestJson(manifest, field));
  if (!parsed.success) throw new Refusal('INVALID_ARGUMENT', `${field}: ${problemsIn(parsed.error)}`);

  const { name, inBand } = parsed.data;
  const chosen = inBand.filter((part) => components.length === 0 || components.some((one) => isSame(one, part.name)));
  const rest = components.filter((one) => !inBand.some((part) => isSame(one, part.name)));
  const hasFirmware = forms.rms || forms.redfish;
  if (!hasFirmware && rest.length > 0)
    throw new Refusal(
      'INVALID_ARGUMENT',
      `${field}: the manifest has no component ${someOf(rest)}; it has ${namesOf(inBand)}`,
    );
  return {
    name: name || inBand.map((part) => `${part.name} ${part.version}`).join(', '),
    parts: chosen,
    outside: hasFirmware && (components.length === 0 || rest.length > 0) ? rest : undefined,
  };
}

export function installerFor<Installer extends InstallerOutline>(
  name: string,
  installers: readonly Installer[],
): Installer {
  const found = installers.find((installer) => isSame(installer.name, name));
  if (found) return found;
  const problem = `the site file has no installer ${clip(name, 40)}; it has ${namesOf(installers)}`;
  throw new Refusal('FAILED_PRECONDITION', `inBand: ${problem}`);
}

/** A version that could not be read is missing, and so never current. */
export function compareInBand({ name, version }: InBandPart, installed: string | undefined): ComponentVersion {
  const status = installed === undefined ? 'missing' : installed === version ? 'matched' : 'mismatched';
  return { component: name, installed: installed ?? '', wanted: version, status };
}

function namesOf(named: readonly { name: string }[]): string {
  return (
    someOf(
      named.map(({ name }) => name),
      10,
    ) || 'none'
  );
}

function isSame(a: string, b: string): boolean {
  return a.toLowerCase() === b.toLowerCase();
}
