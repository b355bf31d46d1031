// What the fleet runs, against its manifests.
import type { VNode } from 'preact';
import type { VersionsView } from '../core/fleet-page.js';
import { printable } from '../core/text.js';
import { Ago, amount, linkTo, Section } from './parts.js';
import { usePolled } from './poll.js';

const STATES = ['drifted', 'unknown', 'current'] as const;
const SIGNS = { drifted: '≠', unknown: '?', current: '' };
/** Past this, every rack is one cell. */
const RACKS_IN_FULL = 64;

export function Versions(): VNode {
  const { answer, error } = usePolled<VersionsView>('versions', 5000);
  if (!answer) return <p class="hint">{printable(error ?? 'Reading…')}</p>;
  const { read, racks } = answer;
  if (!read)
    return (
      <p class="empty">
        The site's versions have not been read. <code>mnme drift</code> reads them once, and <code>baseline</code> in
        the site file keeps doing so.
      </p>
    );
  const describe = ({ counts }: (typeof racks)[number]): string =>
    STATES.flatMap((state) => (counts[state] ? `${counts[state]} ${state}` : [])).join(', ');
  return (
    <>
      <dl class="totals">
        {STATES.map((state) => (
          <div>
            <dt>Nodes {state}</dt>
            <dd>{amount(racks.reduce((sum, { counts }) => sum + (counts[state] ?? 0), 0))}</dd>
          </div>
        ))}
      </dl>
      <p class="hint">
        Against {printable(read.manifests.join(' and '))}, as read <Ago time={read.at} />.
      </p>
      <Section title="Racks" total={racks.length} name="floor">
        <div class={racks.length > RACKS_IN_FULL ? 'tiles' : 'racks'}>
          {racks.map((rack) => {
            const [name, worst = 'current'] = [
              printable(rack.id) || 'No rack',
              STATES.find((state) => rack.counts[state]),
            ];
            const link = { href: linkTo('rack', rack.id), title: `${name}: ${describe(rack)}` };
            return racks.length > RACKS_IN_FULL ? (
              <a class={`cell ${worst}`} {...link}>
                {SIGNS[worst]}
              </a>
            ) : (
              <a class="rack" {...link}>
                <header>
                  <b>{name}</b> <small>{describe(rack)}</small>
                </header>
                <div aria-hidden="true">
                  {STATES.flatMap((state) =>
                    Array.from({ length: Math.min(240, rack.counts[state] ?? 0) }, () => (
                      <i class={`cell ${state}`}>{SIGNS[state]}</i>
                    )),
                  )}
                </div>
              </a>
            );
          })}
        </div>
      </Section>
      <Section title="Parts" total={read.parts.length} name="parts">
        <ul class="nodes rows">
          {read.parts.map(({ name, wanted, installed }) => (
            <li>
              <span>
                <b>{printable(name)}</b> <small>should be {printable(wanted)}</small>
              </span>
              <span class="figures">
                {installed.map(([version, nodes]) => (
                  <span class={version === wanted ? 'good' : 'unsure'}>
                    <b>{amount(nodes)}</b> {version ? `on ${printable(version)}` : 'not read'}
                  </span>
                ))}
              </span>
            </li>
          ))}
        </ul>
      </Section>
    </>
  );
}
