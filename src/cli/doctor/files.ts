// Checks of the files and secrets that the site file names, which the service reads only when it needs them.
import { createPrivateKey, X509Certificate } from 'node:crypto';
import type { SiteFile } from '../../config/site-file.js';
import { readInBand, installerFor } from '../../core/in-band/manifest.js';
import { updatersOf } from '../../core/redfish/manifest.js';
import { ACTIVITIES, isImage, type ImageActivity } from '../../core/request/activities.js';
import { flashProblem } from '../../core/request/manifest-parts.js';
import { refuseSecretsIn } from '../../core/request/manifest-secrets.js';
import { outlineManifest } from '../../core/request/manifest.js';
import { DAY } from '../../core/time.js';
import { readPem } from '../../drivers/tls.js';
import { secretsOf } from '../../drivers/webhook.js';
import { readDefaultManifest } from '../../server/work-defaults.js';
import { judgeAccess } from './access.js';
import { examine, failure, ok, warning, type Finding, type Verdict } from './finding.js';
import { judgeRedfishManifest } from './redfish.js';

const RENEW_WITHIN_MS = 14 * DAY;

export function checkFiles(file: SiteFile): Promise<Finding[]> {
  const nico = 'nico' in file.inventory ? file.inventory.nico : undefined;
  const peers = { api: file.api, rms: file.rms, 'inventory.nico': nico, temporal: file.temporal };
  return Promise.all([
    ...ACTIVITIES.filter(isImage).map((activity) =>
      examine(`manifests.${activity}`, "name a manifest for the site's updater, and supply its images", () =>
        judgeManifest(file, activity),
      ),
    ),
    examine('secrets.keys', 'supply the key, or remove it once no open operation uses it', () => judgeKeys(file)),
    examine('API access', 'correct api in the site file', () => judgeAccess(file)),
    ...file.notify.map((receiver, at) =>
      examine(`notify[${at}]`, 'supply its URL and its secret', () => {
        secretsOf(receiver);
        return ok(`the receiver in ${receiver.name} is told of ${receiver.on.join(', ')}; nothing was sent`);
      }),
    ),
    ...Object.entries(peers).flatMap(([name, peer]) => {
      const { ca, cert, key } = peer?.tls ?? {};
      if (!cert || !key) return [];
      return examine(`${name}.tls`, 'name readable PEM files', () => judgeCertificate(ca, cert, key));
    }),
  ]);
}

async function judgeManifest(file: SiteFile, activity: ImageActivity): Promise<Verdict> {
  const text = readDefaultManifest(file, activity);
  if (text === undefined) return ok('none, so each request brings its own');
  const forms = updatersOf(text, `manifests.${activity}`);
  refuseSecretsIn(text, `manifests.${activity}`);
  const inBand = readInBand(text, `manifests.${activity}`, []);
  for (const { name } of inBand.parts) installerFor(name, file.installers);
  if (!inBand.outside && activity === 'firmware') return ok(inBand.name);
  if (forms.redfish && activity === 'firmware') {
    const verdict = await judgeRedfishManifest(file, text, 'manifests.firmware');
    if (!forms.rms) return verdict;
  }
  const { name, parts, firmwareKinds, nvos } = outlineManifest(text, `manifests.${activity}`, file.rms?.channel);
  if (activity === 'nvos' ? !nvos : parts.length === 0)
    return failure(`${name} has no ${activity} image`, 'name a manifest that has one');
  const kinds = firmwareKinds.map((kind) => ({ kind }));
  const problem = activity === 'nvos' ? nvos?.problem : flashProblem(parts, kinds, []);
  return problem ? failure(problem, 'say in the manifest where each image is') : ok(name);
}

function judgeKeys({ secrets: { keys } }: SiteFile): Verdict {
  if (!keys[0]) {
    return warning(
      'none, so a request with an access token is refused',
      'if images need a token, make a key with "openssl rand -base64 32" and list it in secrets.keys',
    );
  }
  for (const { key } of keys) key();
  return ok(`every key can be read, and "${keys[0].id}" encrypts`);
}

function judgeCertificate(ca: string | undefined, cert: string, key: string): Verdict {
  if (ca) readPem(ca);
  const certificate = new X509Certificate(readPem(cert));
  if (!certificate.checkPrivateKey(createPrivateKey(readPem(key))))
    return failure(`${key} is not the key of ${cert}`, 'install the two as a pair');
  const leftMs = Date.parse(certificate.validTo) - Date.now();
  const until = `${cert} is valid until ${new Date(certificate.validTo).toISOString()}`;
  if (leftMs > RENEW_WITHIN_MS) return ok(until);
  return (leftMs > 0 ? warning : failure)(until, 'renew it');
}
