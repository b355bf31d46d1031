import { readWrittenSiteFile, type WrittenSiteFile } from '../../config/site-file.js';
import { messageOf } from '../../core/text.js';
import { sourceOf } from '../../server/keep-binding.js';
import { checkEmbeddedTemporal } from './access.js';
import { checkPrograms } from './checks.js';
import { checkBaseline } from './baseline.js';
import { checkFiles } from './files.js';
import { failure, ok, type Finding } from './finding.js';
import { checkRemediation } from './remediation.js';
import { checkSite } from './site.js';
import { checkStrayMarks } from './stray-marks.js';
import { checkTemporal } from './temporal.js';

export interface DoctorOptions {
  site: string;
  temporal?: string;
  namespace: string;
}

/** Every check only reads. */
export async function diagnose({ site, temporal, namespace }: DoctorOptions): Promise<Finding[]> {
  let file: WrittenSiteFile;
  try {
    file = readWrittenSiteFile(site);
  } catch (error) {
    return [{ check: 'site file', ...failure(messageOf(error), 'correct it; docs/keys.md has every key') }];
  }
  const ofSite = checkSite(file);
  const findings = await Promise.all([
    ofSite.then((found) => found.findings),
    checkFiles(file),
    checkPrograms(file),
    checkRemediation(file),
    temporal || file.temporal.tls ? [] : checkEmbeddedTemporal(),
    temporal
      ? ofSite.then(({ nodes }) => checkTemporal(file, temporal, namespace, nodes && { source: sourceOf(file), nodes }))
      : [
          {
            check: 'Temporal',
            status: 'skipped',
            detail: 'give --temporal HOST:PORT to check it and the running processes, and to look for stray marks',
          } as const,
        ],
    checkBaseline(file, temporal, namespace),
    temporal ? checkStrayMarks(file, { site, temporal, namespace }) : [],
  ]);
  return [{ check: 'site file', ...ok(site) }, ...findings.flat()];
}
