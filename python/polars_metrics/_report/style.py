"""The report's style sheet. Each `&` stands for its root, so no rule reaches beyond the report."""

ROOT = "polars-metrics-report"
PAGE_STYLE = "body { margin: 0; background: white } @page { margin: 14mm }"
STYLE = """
& { font: 15px/1.45 system-ui, sans-serif; color: #1b1f24; background: white; text-align: left;
  max-width: 1180px; margin: 0 auto; padding: 18px 16px 40px; overflow-wrap: anywhere;
  container-type: inline-size; print-color-adjust: exact; -webkit-print-color-adjust: exact }
& h1, & h2, & h3, & p, & ul, & figure { margin: 0; color: inherit }
& h1 { font-size: 22px; line-height: 1.2 }
& h2 { font-size: 19px; margin: 36px 0 8px; padding-bottom: 4px; border-bottom: 1px solid #d8dde3 }
& h3 { font-size: 15px; margin: 18px 0 4px }
& ul { padding-left: 20px }
& .remark { color: #57606a; font-size: 13.5px; margin: 3px 0 }

& .verdict { margin: 12px 0 4px; padding: 12px 18px; border-radius: 8px; background: #eef1f4 }
& .verdict h2 { font-size: 24px; line-height: 1.25; margin: 0 0 2px; padding: 0; border: 0 }
& .verdict.bad { background: #b3261e; color: white; border: 3px solid #7d1712 }
& .verdict.good { background: #e3f4e8; color: #0f4d26; border: 1px solid #8cc79e }
& .verdict.ungated h2 { font-size: 17px }
& .verdict ul { margin: 4px 0 }
& .verdict.bad ul { font-weight: 600 }
& .verdict details { margin: 2px 0 }
& .verdict summary { color: inherit }

& .finding { display: grid; grid-template-columns: 130px minmax(0, 1fr); gap: 0 16px;
  align-items: baseline; padding: 9px 0; border-bottom: 1px solid #e6e9ed }
& .finding h3 { margin: 2px 0 0; font-size: 12px; letter-spacing: .05em; color: #57606a;
  text-transform: uppercase }
& .finding .lead { font-weight: 600 }
& .finding ul { list-style: none; padding: 0 }
& .finding li { margin-top: 4px }
& .finding ul:first-child li:first-child { margin-top: 0 }
& .badge { display: inline-block; padding: 0 7px; border-radius: 4px; font-size: 12.5px;
  font-weight: 600; background: #e9ecf0; color: #424a53 }
& td .badge { white-space: nowrap }
& .badge.bad { background: #fbe0dd; color: #971c14 }
& .badge.good { background: #dcecf8; color: #03507f }
& .evidence { color: #57606a; font-size: 13.5px }

& .cards { display: grid; grid-template-columns: repeat(auto-fit, minmax(220px, 1fr)); gap: 12px;
  margin-top: 16px }
& .card { border: 1px solid #d8dde3; border-radius: 8px; padding: 10px 14px }
& .card h3 { margin: 0 }
& .card .figure { font-size: 24px; line-height: 1.3; font-weight: 600 }
& .card .meaning { margin-top: 4px; font-size: 13.5px }

& .scroll { overflow: auto; margin: 8px 0 }
& .scroll.long { max-height: 640px; width: fit-content; max-width: 100%;
  border: 1px solid #d8dde3; box-sizing: border-box }
& table { border-collapse: collapse; margin: 0; font-size: 14px; table-layout: auto;
  font-variant-numeric: tabular-nums; overflow-wrap: normal; color: inherit }
& tbody tr { background: white }
& th, & td { padding: 5px 8px; border-bottom: 1px solid #e6e9ed; text-align: right;
  vertical-align: top }
& td { white-space: nowrap }
& th { position: sticky; top: 0; background: #f3f5f7; font-size: 13px; vertical-align: bottom }
& .name { text-align: left }
& .name div { max-width: 20em; width: max-content; white-space: normal; overflow-wrap: anywhere }
& tbody tr.bad { background: #fdf1ef }
& tbody tr.total { font-weight: 600 }
& .undefined { color: #6e7781; font-size: 12px; font-weight: 400 }
& .name small { font-size: 12px }
& small { display: block; color: #57606a; font-size: 11px; font-weight: 400 }
& .metrics .name div { max-width: 46em; width: auto }
& .metrics .about { display: block; color: #57606a }
& .metrics .scroll { max-height: none }
& .pair { display: flex; flex-wrap: wrap; gap: 0 48px }
& .pair > div { min-width: 0; max-width: 100% }
& .charts { display: flex; flex-wrap: wrap; gap: 20px 32px; margin: 16px 0 }
& figure { max-width: 100%; overflow-x: auto }
& svg { display: block; max-width: 100%; height: auto }
& details { margin: 10px 0 }
& summary { cursor: pointer; color: #03507f }

@container (max-width: 600px) {
  & .finding { display: block }
  & .name div { max-width: 10em }
  & th, & td { padding: 5px 6px }
  & table { font-size: 13px }
}
@media print {
  & { font-size: 12px; padding: 0 }
  & .scroll, & .scroll.long, & figure { max-height: none; overflow: visible; border: 0 }
  & .screen { display: none }
  & .cards { grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)) }
  & .card .figure { font-size: 17px }
  & svg { min-width: 0 !important; max-height: 230mm; zoom: .62 }
  & .remark, & .evidence, & .card .meaning, & .badge { font-size: 11px }
  & table, & th, & td .badge, & .undefined { font-size: 9px }
  & th { position: static }
  & th, & td { padding: 2px 3px; white-space: normal }
  & small, & .name small { font-size: 7px }
  & .name div { width: auto; min-width: 6em }
  & tr, & figure, & .card, & .finding { break-inside: avoid }
  & h2, & h3, & summary, & h2 + .remark { break-after: avoid }
  & .verdict details::details-content { content-visibility: visible }
}
""".replace("&", f".{ROOT}")
