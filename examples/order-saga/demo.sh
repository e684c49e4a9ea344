# Takes a shop through a morning's orders, an outage of its bank, and the repair.
cd "$(dirname "$0")"
. ../standin/demo.sh

say "Building the shop: a NATS server with the stream ORDERS, a warehouse and a bank."
go build -o "$work" ./shop github.com/nats-io/nats-server/v2
PATH=$work:$PATH
start nats nats-server --config shop/nats.conf --store_dir "$work"
export NATS_URL="nats://$(grep -o '127.0.0.1:[0-9]*' "$work/nats.log")"
start shop shop serve "$work"
export BANK_URL="$(address shop http)"
start serve stagebell serve order.yaml --trust-sync --http off --index "$work/index"

say "One customer's orders take turns. The first comes twice, and the others each fail at a later step."
show shop place shop/morning.jsonl
stagebell wait order-104 >/dev/null 2>&1 || :
show stagebell list
cut -f2 "$work/ledger"

say "The bank goes down. Orders are held with their stock, and 204 waits behind 201."
touch "$work/bank.down"
show shop place shop/afternoon.jsonl
for order in 201 202 203; do stagebell wait order-$order >/dev/null 2>&1 || :; done
show stagebell list

say "The bank is back, and one command takes them all on."
rm "$work/bank.down"
show stagebell retry --machine order --held --yes --wait
show stagebell wait order-204
cut -f2 "$work/ledger" | grep '^2'
