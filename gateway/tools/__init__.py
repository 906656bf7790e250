"""What runs beside a gateway and moves no real money: the backtest, the demo and `doctor`."""
