// Idle GPU-hours as they add up during a rollout, one line for each seed, as SVG.
import { range } from '../figure.js';

const [WIDTH, HEIGHT] = [760, 380];
const PLOT = { left: 70, right: 735, top: 56, bottom: 330 };

export function chartOf(now, byHand, patient) {
  const all = [...now, ...byHand, ...patient];
  const days = ticksUpTo(Math.max(...all.map((outcome) => outcome.days)));
  const idle = ticksUpTo(Math.max(...all.map((outcome) => outcome.idleGpuHours)));
  const x = (day) => Math.round(PLOT.left + ((PLOT.right - PLOT.left) * day) / days.at(-1));
  const y = (gpuHours) => Math.round(PLOT.bottom - ((PLOT.bottom - PLOT.top) * gpuHours) / idle.at(-1));
  const text = (left, top, words, more = '') => `<text x="${left}" y="${top}" ${more}>${words}</text>`;

  const line = ({ idleGpusByHour, days, idleGpuHours }, colour) => {
    let total = 0;
    const points = idleGpusByHour.map((gpus, hour) => `${x(hour / 24)},${y((total += gpus))}`);
    const path = [...points.filter((_, hour) => hour % 6 === 0), points.at(-1)].join(' ');
    return [
      `<polyline points="${path}" fill="none" stroke="${colour}" stroke-width="1.5" opacity="0.8"/>`,
      `<circle cx="${x(days)}" cy="${y(idleGpuHours)}" r="3.5" fill="${colour}"/>`,
    ];
  };
  const series = (outcomes, name, colour, row) => [
    ...outcomes.flatMap((outcome) => line(outcome, colour)),
    text(PLOT.left + 12, PLOT.top + 20 * row, name, `fill="${colour}" font-weight="bold" font-size="15"`),
  ];

  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${HEIGHT}" font-family="sans-serif" font-size="13">`,
    `<rect width="${WIDTH}" height="${HEIGHT}" fill="white"/>`,
    text(12, 28, 'Idle GPU-hours so far, in a rollout over 2,880 GPUs', 'font-size="16" font-weight="bold"'),
    ...idle.flatMap((tick) => [
      `<path d="M${PLOT.left} ${y(tick)}H${PLOT.right}" stroke="#ddd"/>`,
      text(PLOT.left - 8, y(tick) + 4, tick.toLocaleString('en'), 'text-anchor="end"'),
    ]),
    ...days.map((tick) => text(x(tick), PLOT.bottom + 18, tick, 'text-anchor="middle"')),
    text(
      WIDTH / 2,
      HEIGHT - 10,
      'Days. Each line is one seed, and ends when its rollout does.',
      'text-anchor="middle"',
    ),
    ...series(now, '--drain now', '#c2571a', 1),
    ...series(byHand, 'a reservation by hand', '#6b6b6b', 2),
    ...series(patient, '--drain patient', '#1768ac', 3),
    '</svg>\n',
  ].join('\n');
}

function ticksUpTo(most) {
  const power = 10 ** Math.floor(Math.log10(most / 6 || 1));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => most / size <= 6);
  return range(Math.max(1, Math.ceil(most / step)) + 1).map((at) => at * step);
}
