# Reads three customers' scans into a spreadsheet, and plays the reviewer.
cd "$(dirname "$0")"
. ../standin/demo.sh

start model env PYTHONPATH=../standin python3 model.py
export MODEL_URL="$(address model http)" MODEL_KEY=none
start serve stagebell serve invoice.yaml --data "$work/mesh" --listen 127.0.0.1:0 --http off
export NATS_URL="$(address serve nats)"
cp -R scans "$work" && cd "$work"

batch() {
	show stagebell batch invoice scans --folders customer --columns supplier,date,total,verdict --output invoices.csv
}

say "Each scan goes to the model. Its quota runs out on the way, and the fallback takes over."
batch || [ $? = 3 ]
grep ' reads ' model.log

say "Two scans wait for a reviewer, who corrects their totals."
show stagebell list --asking
show stagebell answer "$(grep ovens.png invoices.csv | sed 's/.*,//')" verdict=accept total=118.80
show stagebell answer "$(grep chains.png invoices.csv | sed 's/.*,//')" verdict=accept total=276

say "The same command completes the spreadsheet, and reads no scan again."
batch
show cut -d, -f1-7 invoices.csv
show stagebell usage --by customer
