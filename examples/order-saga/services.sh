# Stand-ins for a shop's services. The argument is the operation, and standard input is the call's input.
set -eu
request=$(tr '\t\r\n' '   ')

# A call may be delivered twice, so an effect is filed under its key, and only once.
record() {
	grep -qsF "$STAGEBELL_KEY	" ledger.txt || printf '%s\t%s\n' "$STAGEBELL_KEY" "$1" >>ledger.txt
}

refuse() {
	printf '%s\n' "$1" >&2
	exit 1
}

case $1 in
hold)
	[ -n "$request" ] || refuse "the order is empty: give the goods as the input"
	record "held $request"
	printf '%s\n' "$request"
	;;
restock) record "restocked $request" ;;
charge)
	card=${request% *} cents=${request#* }
	[ "$cents" -gt 0 ] || refuse "cannot charge $cents cents"
	[ "$card" != declined ] || refuse "the card was declined"
	[ "$card" != flaky ] || [ "$STAGEBELL_ATTEMPT" -ge 3 ] || refuse "the bank is busy"
	record "charged $cents cents"
	echo "$cents cents"
	;;
refund) record "refunded $request" ;;
book)
	case $request in
	Atlantis | '') refuse "no such town" ;;
	Lerwick) sleep 60 ;; # the depot there never answers
	esac
	record "booked a courier to $request"
	echo "courier parcel $STAGEBELL_RUN"
	;;
# After a booking that timed out, the input is the town and not the parcel, so the run is what names it.
recall) record "cancelled any courier for $STAGEBELL_RUN" ;;
post)
	record "posted to $request"
	echo "post parcel $STAGEBELL_RUN"
	;;
esac
