# Serves the chat with a scripted model and bank, until Ctrl-C. Needs stagebell, and python3 with httpx.
cd "$(dirname "$0")" || exit
. ../standin/demo.sh
export PYTHONPATH="$PWD/../standin:$PWD/../../sdk/python/src" SHOP_DB="$work/shop.db" PAYMENT_SECRET=whsec_demo
start model python3 model.py
MODEL_URL=$(address model http) && export MODEL_URL MODEL=scripted MODEL_KEY=none
start serve stagebell serve . --data "$work/data" --listen 127.0.0.1:0 --http 127.0.0.1:0
STAGEBELL_URL=$(address serve http) && export STAGEBELL_URL="${STAGEBELL_URL%/}"
start bank python3 bank.py "$STAGEBELL_URL/hooks/refund/settled"
start app python3 app.py
say "The chat is ready at $(address app http), and its runs are at $STAGEBELL_URL"
wait
