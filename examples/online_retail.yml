# UCI Online Retail: a UK gift retailer's invoice lines (Chen, Sain and Guo, 2012; CC BY 4.0).
# Put this file beside online_retail.parquet, or load it with --data FOLDER.

tables:
  lines: online_retail.parquet
  products:
    sql: SELECT StockCode, mode(trim(Description) ORDER BY Description) AS name FROM lines GROUP BY ALL

dimensions:
  product:
    table: products
    key: StockCode
    levels: {item: {sql: StockCode, caption: name}}
  customer:
    levels: {id: CustomerID}
    attributes:
      first_order: {measure: "min(InvoiceDate)::DATE", cube: sales}
      spend: {measure: revenue, cube: sales, bands: [100, 1000, 10000]}
  region:
    levels: {country: Country}
  invoice:
    levels: {id: InvoiceNo}
    attributes: {cancelled: "starts_with(InvoiceNo, 'C')"}
  time: {calendar: true}

cubes:
  sales:
    table: lines
    dimensions: {product: StockCode, customer: null, region: null, invoice: null, time: InvoiceDate}
    measures:
      lines: count(*)
      quantity: sum(Quantity)
      revenue: {sql: sum(Quantity * UnitPrice), format: "£,.2f", description: Net of refunds}
      refunds: {sql: -sum(Quantity * UnitPrice) FILTER (WHERE Quantity < 0), format: "£,.2f"}
      gross: {sql: revenue + refunds, format: "£,.2f"}
      invoices: count(distinct InvoiceNo)
      customers: count(distinct CustomerID)
      median_price: median(UnitPrice)
      new_revenue:
        sql: sum(Quantity * UnitPrice) FILTER (WHERE time.day = customer.first_order)
        format: "£,.2f"
      returning_revenue:
        sql: sum(Quantity * UnitPrice) FILTER (WHERE time.day > customer.first_order)
        format: "£,.2f"
