// Which pods a site file means. The site file's schema imports this, so it must not load the Kubernetes client.

/** One part of a label selector. Without `values`, it asks only whether the label is there. */
export interface Requirement {
  label: string;
  values?: string[];
  negated: boolean;
}

/** A pod must fit all that is given. */
export interface PodFilter {
  namespaces?: string[];
  selector?: Requirement[];
}

const REQUIREMENT =
  /^(?:(?<absent>!) *(?=[\w./-]+$))?(?<label>[\w./-]+)(?: *(?<sign>==?|!=) *(?<value>[\w.-]*)| +(?<word>in|notin) *\((?<list>[\w., -]+)\))?$/;

/** As `kubectl get pods --selector` takes it: `app=dns,tier in (a, b),!batch`. Nothing if it is malformed. */
export function parseSelector(text: string): Requirement[] | undefined {
  const requirements: Requirement[] = [];
  for (const part of text.split(/,(?![^(]*\))/)) {
    const { absent, label, sign, value, word, list } = REQUIREMENT.exec(part.trim())?.groups ?? {};
    if (!label) return undefined;
    const values = (value ?? list)?.split(',').map((item) => item.trim());
    requirements.push({ label, values, negated: absent === '!' || sign === '!=' || word === 'notin' });
  }
  return requirements;
}

export function fits(pod: { namespace: string; labels: Record<string, string> }, filter?: PodFilter): boolean {
  if (!filter || filter.namespaces?.includes(pod.namespace) === false) return false;
  return (filter.selector ?? []).every(({ label, values, negated }) => {
    const has = Object.hasOwn(pod.labels, label) && (values?.includes(pod.labels[label] ?? '') ?? true);
    return has !== negated;
  });
}
