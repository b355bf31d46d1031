import { markup, type Markup } from './html.js';

/** The phases differ in lightness, and `held` is striped, so that they can be told apart in grey. */
export const STYLE: Markup = markup`
*{box-sizing:border-box;print-color-adjust:exact;-webkit-print-color-adjust:exact}
body{max-width:1100px;margin:0 auto;padding:24px 28px;font:14px/1.45 system-ui,sans-serif;color:#1b2330;background:#fff;overflow-wrap:break-word}
h1{margin:2px 0 8px;font-size:22px}
h2{margin:22px 0 6px;font-size:15px;break-after:avoid}
p{margin:6px 0}
small{color:#5b6676;font-size:12px}
code{font:12px ui-monospace,monospace;overflow-wrap:anywhere}
time{white-space:nowrap}
footer{margin-top:24px}
table{width:100%;border-collapse:collapse;font-size:13px}
th,.head{color:#5b6676;font-size:11px;font-weight:600;text-align:left}
th,td{padding:4px 14px 4px 0;border-bottom:1px solid #e3e7ed;vertical-align:top}
tr,.row{break-inside:avoid}
summary{cursor:pointer}
.state{padding:1px 8px;border-radius:9px;font-size:12px;white-space:nowrap;background:#e8ebf0}
[data-state=Completed]{background:#d9f2e0;color:#14602e}
[data-state=Held],[data-state=Failed]{background:#fde0de;color:#a31d14}
[data-state="In Progress"]{background:#dbe9fd;color:#174ea6}
.figures{display:flex;flex-wrap:wrap;gap:8px;margin-top:14px}
.figures div{flex:auto;padding:8px 12px;border-radius:6px;background:#f3f5f8}
.figures b{display:block;font-size:20px}
.row{display:grid;grid-template-columns:200px minmax(80px,1fr) 58px 24%;gap:10px;align-items:center;padding:1px 0;font-size:12px}
.row:not(.head):hover{background:#f3f5f8}
.row.head{font-size:11px;border-bottom:1px solid #e3e7ed;margin-bottom:3px}
.name{overflow:hidden;white-space:nowrap;text-overflow:ellipsis}
summary .name::before{content:"▸ ";color:#5b6676}
[open]>summary .name::before{content:"▾ "}
.nodes{margin:4px 0 12px 4px;padding-left:14px;border-left:2px solid #e3e7ed;font-size:12px}
.axis{display:flex;gap:8px;white-space:nowrap;font-weight:400;justify-content:space-between}
.lane{position:relative;height:12px}
.lane i{position:absolute;height:100%;min-width:1px}
.legend span{margin-right:14px;font-size:12px;white-space:nowrap}
.legend i{display:inline-block;width:16px;height:10px;margin-right:5px}
.waiting{background:#e3e7ed}
.booked{background:#c9b6ea}
.draining{background:#f2bd4b}
.guarded{background:#a9c4ea}
.updating{background:#2160c4}
.taken{background:#0b6f7d}
.returning{background:#45a868}
.held{background:repeating-linear-gradient(135deg,#c9291e 0 4px,#e9776e 4px 7px)}
.result{display:block}
.failed,.unknown{color:#a31d14;font-weight:600}
.skipped,.pending{color:#5b6676}
@media screen and (max-width:700px){
body{padding:16px 14px;overflow-wrap:anywhere}
.wide thead,.wide td:empty{display:none}
.wide tr{display:block;padding:6px 0;border-bottom:1px solid #e3e7ed}
.wide td{display:flow-root;padding:1px 0 1px 84px;border:0}
.wide td::before{content:attr(data-title);float:left;width:78px;margin:2px 0 0 -84px;color:#5b6676;font-size:11px}
td:first-child{min-width:84px}
.row{grid-template-columns:minmax(0,1fr) auto;gap:2px 10px;padding:5px 0}
.row>:nth-child(2){grid-area:2/1/3/3}
.row>:nth-child(4){grid-area:3/1/4/3}
.row.head>:nth-child(4){display:none}
.legend span{display:inline-block}
.nodes{padding-left:8px}
}
@media print{body{padding:0}}
`;
