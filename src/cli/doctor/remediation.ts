import { readSymptoms } from '../../app/faults.js';
import type { SiteFile } from '../../config/site-file.js';
import { ruleFor } from '../../core/remediation/rules.js';
import type { SiteNode } from '../../core/site/node.js';
import { count, someOf } from '../../core/text.js';
import { addTo } from '../../drivers/guards/names.js';
import { openSite } from '../../server/open-site.js';
import { examine, namesOf, ok, warning, type Finding } from './finding.js';

/** Which of today's faults each rule would match. */
export async function checkRemediation(file: SiteFile): Promise<Finding[]> {
  const rules = file.remediation?.rules ?? [];
  if (rules.length + file.health.length === 0) return [];
  const site = openSite(file);
  const matched = new Map<string, SiteNode[]>();
  const ofSources = await examine('faults', 'see that every source of health can be read from here', async () => {
    const nodes = [...(await site.inventory.topology()).nodes.values()];
    const { of, strays } = await readSymptoms(site, nodes);
    for (const node of nodes) {
      const { alerts, drainReason } = of(node.id);
      const symptoms = [...alerts, ...(drainReason === undefined ? [] : [{ message: drainReason }])];
      for (const rule of new Set(symptoms.flatMap((symptom) => ruleFor(rules, symptom) ?? [])))
        addTo(matched, rule.name, node);
    }
    return strays.length === 0
      ? ok('every source can be read')
      : warning(
          `${count(strays.length, 'alert')} name no node, or several: ${someOf(strays)}`,
          "set nodeLabel to a label that has the inventory's host names",
        );
  }).finally(site.close);
  if (ofSources.status === 'failure') return [ofSources];
  const ofRules = rules.map(({ name }) => ({
    check: `rule ${name}`,
    ...ok(`it fits ${namesOf(matched.get(name) ?? []) || 'no node today'}`),
  }));
  return [ofSources, ...ofRules];
}
