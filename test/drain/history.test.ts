import { expect, test } from 'vitest';
import { parseHistory, SACCT_COMMAND } from '../../src/rehearsal/history/read.js';

const JOBS = [
  { submitS: 0, durationS: 93_600, gpus: 8, limitS: 172_800 },
  { submitS: 60, durationS: 90, gpus: 2, limitS: undefined },
];

function read(text) {
  const { jobs, leftOut } = parseHistory(text);
  return { jobs: jobs.map((job) => ({ ...job, submitS: job.submitS - jobs[0].submitS })), leftOut };
}

test.each([
  ['a clean CSV', 'submit_s,duration_s,gpus,limit_s\n0,93600,8,172800\n60,90,2,\n'],
  ['rows out of order', 'gpus,limit_s,submit_s,duration_s\n2,UNLIMITED,60,90\n8,172800,0,93600'],
  ['a title and empty rows', 'Our jobs;;;\n\nSubmit S;Duration S;GPUs;Limit S\n0;93 600,0;8;172800\n;;;\n60;90;2;0\n'],
  ['quotes and a note', 'submit_s,duration_s,gpus,limit_s,note\n"0","93,600.0",8,1.728E+05,"a,\nb"\n60,90,2,,\n'],
  [
    'sacct -P with steps',
    `JobID|JobName|Submit|Elapsed|Timelimit|AllocTRES
7|"train|2027-01-04T10:00:00|1-02:00:00|2-00:00:00|cpu=8,gres/gpu:h100=8,gres/gpu=8,gres/gpumem=80G,node=2
7.batch|batch|2027-01-04T10:00:00|1-02:00:00||cpu=4,gres/gpu=4,node=1
8_1|eval|2027-01-04T10:01:00|00:01:30|Partition_Limit|gres/gpu:a100=1,gres/gpu:h100=1
`,
  ],
  [
    'sacct -p with raw fields',
    'Submit|ElapsedRaw|TimelimitRaw|AllocGRES|JobIDRaw|\n1799000000|93600|2880|gpu:8|7|\n1799000060|90|525600|gpu:a100:2|8|',
  ],
  [
    'sacct with Start and End, and steps that only lack a limit',
    `Start|End|Timelimit|AllocTRES
2027-01-04T10:00:00|2027-01-05T12:00:00|2-00:00:00|gres/gpu=8
2027-01-04T10:00:00|2027-01-05T12:00:00||gres/gpu=8
2027-01-04T10:01:00|2027-01-04T10:02:30|UNLIMITED|gres/gpu=2`,
  ],
  [
    'aligned sacct',
    `JobID           JobName              Submit    Elapsed  Timelimit              AllocTRES 
------------ ---------- ------------------- ---------- ---------- ---------------------- 
7             größe 2 2027-01-04T10:00:00 1-02:00:00 2-00:00:00 cpu=8,gres/gpu=8,mem=+ 
7.extern         extern 2027-01-04T10:00:00 1-02:00:00                  cpu=8,gres/gpu=8 
8                       2027-01-04T10:01:00      01:30 Partition+             gres/gpu=2 
`,
  ],
])('reads %s', (_, text) => {
  expect(read(text)).toEqual({ jobs: JOBS, leftOut: 0 });
});

const SACCT = 'JobID|Submit|Elapsed|Timelimit|AllocTRES\n';

test('leaves out, and counts, jobs that never ran or had no GPU', () => {
  const rows = [
    '1|Unknown|00:00:00|1:00:00|',
    '2|1799000000|10:00|1:00:00|cpu=1',
    '3|1799000000|10:00|10:00|gres/gpu=1',
  ];
  expect(read(SACCT + rows.join('\n'))).toMatchObject({ jobs: [{ gpus: 1 }], leftOut: 2 });
});

test.each([
  ['', 'found no header'],
  ['7|2027-01-04T10:00:00|01:00:00|02:00:00|gres/gpu=8', 'found no header'],
  ['JobID JobName Partition Account AllocCPUS State ExitCode\n7 a b c 8 COMPLETED 0:0', 'it has no Submit column'],
  ['JobID|Submit|Elapsed\n7|1799000000|10:00', 'it has no AllocTRES column'],
  ['Submit|Elapsed|AllocTRES\n1799000000|10:00|gres/gpu=1', 'it has no JobID column'],
  [`${SACCT}7|1799000000|10:00|10:00|billing=8+`, 'line 2: AllocTRES "billing=8+" was cut short'],
  [`${SACCT}7|1799000000|10:00|10:00|gres/gpu=1+`, 'was cut short'],
  [`${SACCT}7|01/02/2027 10:00|10:00|10:00|gres/gpu=1`, 'line 2: Submit "01/02/2027 10:00" is not a time'],
  [`${SACCT}7|1799000000|10:00|10-00:00:+|gres/gpu=1`, 'Timelimit "10-00:00:+" is not a time span'],
  [`${SACCT}7|a|1799000000|10:00|10:00|gres/gpu=1`, 'line 2: it has 6 cells and the header 5'],
  [`${SACCT}7|1799000000|10:00|10:00`, 'line 2: it has 4 cells and the header 5'],
  [`${SACCT}7|1799000000|10:00|10:00|cpu=1`, 'AccountingStorageTRES'],
])('refuses %j with the cause and the command that works', (text, cause) => {
  expect(() => parseHistory(text)).toThrow(cause);
  expect(() => parseHistory(text)).toThrow(SACCT_COMMAND);
});

test.each([
  ['submit_s,duration_s\n0,1', 'it has no gpus column'],
  ['submit_s,duration_s,gpus', 'it has no jobs'],
  ['submit_s,duration_s,gpus,limit_min\n0,60,1,5', 'must be in seconds and named limit_s'],
  ['submit_s,duration_s,gpus\n\n0,-5,1', 'line 3: duration_s "-5" is not a number'],
  ['submit_s,duration_s,gpus\n#N/A,1,1', 'line 2: submit_s "#N/A" is not a number'],
  ['submit_s,duration_s,gpus\n0,,1', 'line 2: duration_s "" is not a number'],
  ['submit_s,duration_s,gpus\n0,60,1.5', 'line 2: gpus "1.5" is not a whole number'],
  ['submit_s;duration_s;gpus\n0;3.600;1', 'could have decimals or thousands'],
  ['submit_s,duration_s,gpus\n0,"3,600",1', 'could have decimals or thousands'],
  ['submit_s,duration_s,gpus\n0,1e12,1', 'line 2: the job ran for over 366 days'],
  ['submit_s,duration_s,gpus\n0,1,1\n"0,1,1\n0,1,1', 'line 3: a quote opens here'],
])('refuses the CSV %j', (text, cause) => {
  expect(() => parseHistory(text)).toThrow(cause);
});
